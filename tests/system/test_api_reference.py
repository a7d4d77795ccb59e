import re
import runpy

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only

generator = runpy.run_path(ROOT / "tests/reference/api_reference.py")
Api, render = generator["Api"], generator["render"]

SAMPLE = """
syntax = "proto3";
package lapse.v1;

// Sells things.
service ShopService {
  rpc Buy(BuyRequest) returns (stream BuyResponse);
}
message BuyRequest {
  // A glob such as *|<b>, or `a*`.
  repeated string names = 1;
  optional uint32 count = 2;
  map<string, PaperBag> bags = 3;
  PaperBag spare = 4;
}
message BuyResponse {}
message PaperBag {}
enum Size {
  SIZE_UNSPECIFIED = 0;
  SIZE_SMALL = 1;
}
"""


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "lapse/v1").mkdir(parents=True)
    (tmp_path / "lapse/v1/shop.proto").write_text(SAMPLE)
    return Api(tmp_path)


def test_the_page_is_current():
    remedy = "run the line at the top of docs/api.md, and save its output there"
    assert (ROOT / "docs/api.md").read_text() == render(Api()), remedy


def test_each_link_within_the_page_leads_to_one_heading():
    page = render(Api())
    headings = [heading.lower() for heading in re.findall(r"^#+ (.*)", page, re.M)]
    assert {headings.count(link) for link in re.findall(r"\]\(#(\w+)\)", page)} == {1}


def test_every_rpc_and_field_has_a_comment():
    assert Api(without=set()).uncommented() == []


def test_each_kind_of_missing_comment_is_found(sample):
    assert sample.uncommented() == [
        "ShopService.Buy",
        "BuyRequest.count",
        "BuyRequest.bags",
        "BuyRequest.spare",
        "PaperBag",
        "Size",
        "Size.SIZE_SMALL",
    ]


def test_a_row_has_the_fields_type_and_its_comment_as_text(sample):
    page = render(sample)
    assert r"| `names` | repeated string | A glob such as \*\|\<b>, or `a*`. |" in page
    assert "| `count` | optional uint32 |" in page
    assert "| `bags` | map from string to [PaperBag](#paperbag) |" in page
    assert "#### BuyResponse\n\nSent as a stream.\n\nNo fields." in page
