#include "tests/fuzz/fuzzed_files.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "common/check.h"
#include "replication/format/frame.h"
#include "replication/format/frame_file.h"
#include "replication/format/manifest.h"
#include "replication/format/record.h"
#include "replication/tools/dump.h"
#include "replication/tools/repair.h"
#include "tests/fuzz/fuzzed_node.h"

namespace lapse {
namespace {

struct Files {
  std::string log = FileHeading("log");
  std::string snapshot = FileHeading("snapshot");
  uint64_t start_sequence = 0;
};

// A patch may rightly make a string of a gigabyte, which would only stall the fuzzer.
bool IsHuge(const Record& record) {
  return record.change.effect == Effect::kPatch && record.change.offset > 1 << 20;
}

// Empty if the input is not worth running.
std::optional<Files> FilesOf(std::string_view input, Mending mending, bool has_snapshot) {
  Files files;
  std::optional<uint64_t> sequence;
  std::vector<Record> records;
  while (input.size() >= sizeof(FrameHeader)) {
    FrameHeader header = UncheckedFrameHeader(input);
    const std::string_view payload = input.substr(sizeof header, header.payload_bytes);
    const bool for_log =
        !has_snapshot || header.kind == FrameKind::kLog || header.kind == FrameKind::kSyncMark;
    if (!sequence) sequence = files.start_sequence = header.sequence;
    DecodeBatch(payload, records).IgnoreError();
    if (std::ranges::any_of(records, IsHuge)) return std::nullopt;
    if (for_log && mending >= Mending::kChecksumsAndCounts) {
      header.sequence = *sequence;
      header.records = records.size();
      sequence = header.end_sequence();
    }
    ByteBuffer frame;
    frame.Append(input.substr(0, sizeof header + payload.size()));
    input.remove_prefix(frame.size());
    if (mending != Mending::kNone) {
      EndFrame(header, 0, frame);
      SealFrames(0, frame);
    }
    (for_log ? files.log : files.snapshot) += frame.view();
  }
  (has_snapshot ? files.snapshot : files.log) += input;
  // No log gets near the end of the sequences, and the manifest is not what is fuzzed.
  return files.start_sequence >> 62 == 0 ? std::optional(files) : std::nullopt;
}

void Install(const Files& files, bool has_snapshot, MemoryDisk& disk) {
  MemoryDisk::Image image = {{LogFileName(1), files.log}};
  v1::Manifest manifest;
  manifest.mutable_history()->set_hash_seed(FuzzedNode::kHashSeed);
  manifest.mutable_history()->add_epochs()->set_number(1);
  v1::LogFile& log = *manifest.add_log_files();
  log.set_number(1);
  log.set_start_sequence(files.start_sequence);
  if (has_snapshot) {
    manifest.set_snapshot_number(2);
    image[SnapshotFileName(2)] = files.snapshot;
  }
  disk.Restore(image);
  Require(WriteManifest(disk, manifest));
}

}  // namespace

void FuzzFiles(std::string_view input, bool has_snapshot) {
  if (input.empty()) return;
  const std::optional<Files> files =
      FilesOf(input.substr(1), static_cast<Mending>(input[0] & 7), has_snapshot);
  if (!files) return;
  MemoryDisk disk;
  Install(*files, has_snapshot, disk);
  const MemoryDisk::Image before = disk.image();
  std::ostringstream printed;
  DumpLog(disk, printed).IgnoreError();

  std::optional<FuzzedNode> node(disk);
  if (!node->Start().ok()) {
    LAPSE_CHECK(disk.image() == before);
    if (!RepairLog(disk, FuzzedNode::kDatabases, printed).ok()) {
      LAPSE_CHECK(disk.image() == before);
      return;
    }
    Require(node.emplace(disk).Start());
  }
  const size_t keys = node->keys();
  node->Compact();
  Require(node.emplace(disk).Start());
  LAPSE_CHECK(node->keys() == keys);
}

}  // namespace lapse
