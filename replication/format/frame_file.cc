#include "replication/format/frame_file.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/check.h"
#include "common/text.h"

namespace lapse {
namespace {

constexpr size_t kFileReadBytes = size_t{256} << 10;

std::string HeadingPrefix(std::string_view type) {
  return absl::StrCat("lapse ", ToAbsl(type), " ");
}

}  // namespace

std::string FileHeading(std::string_view type, uint32_t version) {
  return absl::StrCat(HeadingPrefix(type), version, "\n");
}

absl::StatusOr<FrameFileWriter> FrameFileWriter::Create(Disk& disk, const std::string& name,
                                                        std::string_view type, bool sync) {
  LAPSE_ASSIGN_OR_RETURN(std::unique_ptr<File> file, disk.Open(name, Disk::Mode::kReplace));
  FrameFileWriter writer(std::move(file));
  absl::Status begun = writer.Append(FileHeading(type));
  if (begun.ok() && sync) begun = writer.Sync();
  if (begun.ok()) return writer;
  disk.Remove(name).IgnoreError();  // Or each retry on a full disk would leave one.
  return begun;
}

absl::Status FrameFileWriter::Append(std::string_view frames) {
  LAPSE_RETURN_IF_ERROR(file_->WriteAt(size_, frames));
  size_ += frames.size();
  // All at once at the end would hold up the log's own syncs.
  constexpr uint64_t kWritebackBytes = uint64_t{4} << 20;
  if (size_ - started_bytes_ >= kWritebackBytes) {
    file_->StartSync(started_bytes_, size_ - started_bytes_);
    started_bytes_ = size_;
  }
  return absl::OkStatus();
}

absl::StatusOr<FrameFileReader> FrameFileReader::Open(const File& file, std::string_view type) {
  LAPSE_ASSIGN_OR_RETURN(const uint64_t file_bytes, file.Size());
  FrameFileReader reader(file, 0, file_bytes);
  LAPSE_RETURN_IF_ERROR(reader.ReadMore());
  const std::string_view start = reader.buffer_.view();
  for (uint32_t version = 1; version <= kFormatVersion; ++version) {
    const std::string heading = FileHeading(type, version);
    if (!start.starts_with(heading)) continue;
    reader.buffer_.Consume(heading.size());
    reader.version_ = version;
    return reader;
  }
  if (const std::string prefix = HeadingPrefix(type); start.starts_with(prefix)) {
    const std::string_view rest = start.substr(prefix.size());
    const std::optional<int64_t> version = ParseInteger(rest.substr(0, rest.find('\n')));
    if (version > kFormatVersion) {
      return absl::FailedPreconditionError(
          absl::StrCat(file.path(), " has format version ", version.value_or(0),
                       ", and this lapsed reads up to ", kFormatVersion, ": run a newer one"));
    }
  }
  return reader.Damage(0, absl::StrCat("it does not begin as a Lapse ", ToAbsl(type), " does"));
}

absl::StatusOr<std::optional<Frame>> FrameFileReader::Next() {
  at_bad_frame_ = false;
  while (!done()) {
    absl::StatusOr<std::optional<Frame>> frame = TakeFrame(buffer_);
    if (frame.ok() && frame->has_value()) return frame;
    if (!frame.ok() || read_bytes_ == file_bytes_) {
      at_bad_frame_ = true;
      return Damage(offset(), frame.ok() ? "a frame is cut short" : MessageOf(frame.status()));
    }
    LAPSE_RETURN_IF_ERROR(ReadMore());
  }
  return std::optional<Frame>();
}

absl::StatusOr<std::optional<FrameHeader>> FrameFileReader::PeekLogHeader() {
  if (buffer_.size() < sizeof(FrameHeader) && read_bytes_ < file_bytes_) {
    LAPSE_RETURN_IF_ERROR(ReadMore());
  }
  return ReadLogHeader(buffer_.view());
}

void FrameFileReader::Skip(uint64_t bytes) {
  const uint64_t buffered = std::min<uint64_t>(bytes, buffer_.size());
  buffer_.Consume(buffered);
  read_bytes_ += std::min(bytes - buffered, file_bytes_ - read_bytes_);
}

absl::Status FrameFileReader::Damage(uint64_t offset, std::string_view cause) const {
  return absl::DataLossError(
      absl::StrCat(file_->path(), " is damaged at offset ", offset, ": ", ToAbsl(cause)));
}

absl::Status FrameFileReader::ReadMore() {
  const size_t count = std::min<uint64_t>(kFileReadBytes, file_bytes_ - read_bytes_);
  LAPSE_RETURN_IF_ERROR(file_->ReadAt(read_bytes_, {buffer_.Room(count), count}));
  buffer_.Commit(count);
  read_bytes_ += count;
  return absl::OkStatus();
}

}  // namespace lapse
