#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/byte_buffer.h"
#include "replication/format/disk.h"
#include "replication/format/frame.h"

// A named file is one line, such as "lapse log 2", and then frames.
namespace lapse {

// The first line of a file of `type`: log, snapshot or manifest.
std::string FileHeading(std::string_view type, uint32_t version = kFormatVersion);

// Writes a new file from its start to its end.
class FrameFileWriter {
 public:
  // Writes the first line, and syncs it if asked to. If either fails, it removes the file.
  static absl::StatusOr<FrameFileWriter> Create(Disk& disk, const std::string& name,
                                                std::string_view type, bool sync = false);

  absl::Status Append(std::string_view frames);
  absl::Status Sync() { return file_->Sync(); }

  const std::shared_ptr<File>& file() const { return file_; }
  uint64_t size() const { return size_; }

 private:
  explicit FrameFileWriter(std::shared_ptr<File> file) : file_(std::move(file)) {}

  std::shared_ptr<File> file_;
  uint64_t size_ = 0;
  uint64_t started_bytes_ = 0;  // Those that the disk has been told to write.
};

// Reads a file's frames in order. Its errors name the file and the offset.
class FrameFileReader {
 public:
  // Checks the first line. `file` must outlive the reader.
  static absl::StatusOr<FrameFileReader> Open(const File& file, std::string_view type);
  // Reads the bytes from `begin` to `end`, whatever the first line says.
  FrameFileReader(const File& file, uint64_t begin, uint64_t end)
      : file_(&file), file_bytes_(end), read_bytes_(begin) {}

  // Empty at the end of the file. A frame lasts until the next call.
  absl::StatusOr<std::optional<Frame>> Next();
  // Empty unless an intact header of a log frame or a sync mark is next.
  absl::StatusOr<std::optional<FrameHeader>> PeekLogHeader();
  // Goes past damage.
  void Skip(uint64_t bytes);
  bool done() const { return offset() >= file_bytes_; }

  // Where the next frame begins, or the one that Next() failed on.
  uint64_t offset() const { return read_bytes_ - buffer_.size(); }
  uint64_t file_bytes() const { return file_bytes_; }
  uint32_t version() const { return version_; }
  // After Next() failed: true if that was for the frame's bytes, and not for the disk.
  bool at_bad_frame() const { return at_bad_frame_; }

  absl::Status Damage(uint64_t offset, std::string_view cause) const;

 private:
  absl::Status ReadMore();

  const File* file_;
  uint64_t file_bytes_;
  uint64_t read_bytes_;
  uint32_t version_ = 0;
  ByteBuffer buffer_;
  bool at_bad_frame_ = false;
};

}  // namespace lapse
