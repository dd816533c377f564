// A libFuzzer target for the addon's reply path. An input is four bytes that choose how the stream
// is split, then the stream. Whatever the parser makes of it must encode back to the same bytes,
// and must not depend on the split.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <string_view>

#include "parser.h"

#define CHECK(condition) ((condition) ? void() : Fail(#condition))

namespace {

using namespace hiqueue;

// In the stream this byte stands for a run of letters, so that short inputs reach blobs and limits.
constexpr uint8_t kRun = 0xfe;
constexpr size_t kRunBytes = 4096;
constexpr size_t kMaxStream = 200 * 1024;

void Fail(const char* condition) {
  std::fprintf(stderr, "failed: %s\n", condition);
  std::abort();
}

bool Consume(std::string_view* stream, std::string_view expected) {
  if (stream->substr(0, expected.size()) != expected) return false;
  stream->remove_prefix(expected.size());
  return true;
}

bool ConsumeLine(std::string_view* stream, std::string_view type, std::string_view text) {
  return Consume(stream, type) && Consume(stream, text) && Consume(stream, "\r\n");
}

bool ConsumeBulk(std::string_view* stream, std::string_view bytes) {
  return ConsumeLine(stream, "$", std::to_string(bytes.size())) && ConsumeLine(stream, "", bytes);
}

// Removes from `stream` the bytes that encode `batch`, which must hold whole replies only.
void ConsumeBatch(std::string_view* stream, const Batch& batch) {
  CHECK(batch.tape.size() % kEntry == 0);
  size_t owed = 0, blobs = 0;
  for (size_t i = 0; i < batch.tape.size(); i += kEntry) {
    const int32_t tag = batch.tape[i];
    const uint32_t first = batch.tape[i + 1], second = batch.tape[i + 2];
    if (owed > 0) owed--;
    if (tag == kNil) {
      CHECK(Consume(stream, "$-1\r\n") || Consume(stream, "*-1\r\n"));
    } else if (tag == kInteger) {
      const auto value = static_cast<int64_t>(uint64_t{second} << 32 | first);
      CHECK(ConsumeLine(stream, ":", std::to_string(value)));
    } else if (tag == kArray) {
      CHECK(ConsumeLine(stream, "*", std::to_string(first)));
      owed += first;
    } else if (tag == kBlob) {
      CHECK(first == blobs++ && first < batch.blobs.size());
      const Blob& blob = batch.blobs[first];
      CHECK(blob.size >= kBlobBytes && ConsumeBulk(stream, {blob.data.get(), blob.size}));
    } else {
      CHECK(tag >= kBulk && tag <= kError && first <= second && second <= batch.bytes.size());
      const std::string_view text(batch.bytes.data() + first, second - first);
      // JavaScript copies a short string into a slab that a longer one would overrun.
      CHECK(text.size() <= (tag == kBulk ? kBlobBytes - 1 : kMaxLine));
      CHECK(tag == kBulk ? ConsumeBulk(stream, text)
                         : ConsumeLine(stream, tag == kStatus ? "+" : "-", text));
    }
  }
  CHECK(owed == 0 && blobs == batch.blobs.size());
}

// Feeds the stream as Socket::Read does, in pieces drawn from `random`.
void FeedSplit(Parser* parser, std::string_view input, std::string_view* unmatched,
               std::minstd_rand random) {
  while (!input.empty() && !parser->failed()) {
    const size_t most = size_t{1} << random() % 17;
    const size_t size = std::min(input.size(), 1 + random() % most);
    const Parser::Room room = parser->BlobRoom();
    const size_t direct = random() % 2 ? std::min(size, room.size) : 0;
    if (direct > 0) {
      std::memcpy(room.data, input.data(), direct);
      parser->Filled(direct);
    }
    // A copy of its own, so that reading past the piece is caught.
    const std::vector<char> piece(input.begin() + direct, input.begin() + size);
    parser->Feed(piece.data(), piece.size());
    input.remove_prefix(size);
    if (random() % 2) ConsumeBatch(unmatched, parser->Take());
  }
  ConsumeBatch(unmatched, parser->Take());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uint32_t seed;
  if (size < sizeof seed) return 0;
  std::memcpy(&seed, data, sizeof seed);
  std::string stream;
  for (size_t i = sizeof seed; i < size && stream.size() < kMaxStream; i++) {
    stream.append(data[i] == kRun ? kRunBytes : 1, data[i] == kRun ? 'a' + i % 26 : data[i]);
  }

  Parser whole, split;
  std::string_view after_whole = stream, after_split = stream;
  whole.Feed(stream.data(), stream.size());
  ConsumeBatch(&after_whole, whole.Take());
  FeedSplit(&split, stream, &after_split, std::minstd_rand(seed));

  CHECK(after_whole.size() == after_split.size());
  CHECK(whole.failed() == split.failed() && whole.mid_reply() == split.mid_reply());
  CHECK(after_whole.empty() != (whole.failed() || whole.mid_reply()));
  return 0;
}
