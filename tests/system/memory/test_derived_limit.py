"""The limit of a node that was given no maxmemory."""


def test_rewrite_keeps_a_given_limit_and_not_a_derived_one(node, tmp_path):
    config = tmp_path / "lapse.conf"
    config.write_text("machine-memory 248mb\n")
    client = node.start(config).redis()
    assert client.config_get("maxmemory") == {"maxmemory": str(120 * 2**20)}
    client.config_rewrite()
    assert "maxmemory" not in config.read_text()

    client.config_set("maxmemory", 0)
    client.config_rewrite()
    assert node.restart().info()["maxmemory"] == 0
