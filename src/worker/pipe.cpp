#include "pipe.hpp"

#include <algorithm>

#include "nvbandwidth/worker/attempt.hpp"

namespace nvbandwidth {

Pipe::Pipe(const Bench& bench, const Work& work, const Flow& flow, bool sending, std::optional<Fault>& fault)
    : world_(bench.cluster.world()),
      fault_(fault),
      sending_(sending),
      peer_(work.peerRank),
      bytes_(work.amount.bytes),
      address_(bench.buffers.address(sending ? *flow.from : *flow.to, work.gpu)) {
    // Messages between GPUs are fastest when large; a pipeline fills soonest when they are small.
    constexpr std::uint64_t leastChunkBytes = 256 * kibibyte;
    chunkBytes_ = work.route == Route::MpiDevice
                      ? std::clamp(roundUp(bytes_ / 2, leastChunkBytes), leastChunkBytes, gibibyte)
                      : std::clamp(roundUp(bytes_ / 16, leastChunkBytes), leastChunkBytes, stagingChunkBytes);
    chunksPerCopy_ = static_cast<std::int64_t>(roundUp(bytes_, chunkBytes_) / chunkBytes_);
    if (flow.from->buffer.memory != Memory::Device) {
        return;
    }
    if (work.route == Route::MpiHost) {
        ring_ = &bench.buffers.owned(stagingBuffer(work.gpu, sending));
    }
    attempt(fault_, [&] {
        device_ = &bench.gpus.device(work.gpu);
        device_->enter();
        stream_ = device_->stream(sending ? 0 : 1);
        for (std::size_t slot = 0; slot < copied_.size(); ++slot) {
            copied_[slot] = device_->event(slot + (sending ? 0 : copied_.size()));
        }
    });
}

void Pipe::start(std::int64_t copies) {
    total_ = copies * chunksPerCopy_;
    begun_ = passed_ = finished_ = 0;
}

Pipe::Chunk Pipe::chunk(std::int64_t number) const {
    const std::uint64_t offset = number % chunksPerCopy_ * chunkBytes_;
    return {offset, std::min(chunkBytes_, bytes_ - offset), static_cast<std::size_t>(number % stagingDepth)};
}

bool Pipe::advance() {
    // MPI may finish all its messages in one call. With only half of the ring on the wire, the other half is
    // then free for the next ones while the GPU copies. And MPI forbids two receives into the same bytes.
    const std::int64_t window =
        std::min<std::int64_t>(stagingDepth / 2, ring_ != nullptr ? total_ : chunksPerCopy_);
    const std::int64_t depth = ring_ != nullptr ? stagingDepth : window;
    const std::int64_t before = begun_ + passed_ + finished_;
    for (; begun_ < total_ && begun_ - finished_ < depth && (sending_ || begun_ - passed_ < window);
         ++begun_) {
        sending_ ? beginCopy(chunk(begun_)) : beginMessage(chunk(begun_));
    }
    // One chunk a call: MPI may do a whole message's work at once, and the GPU should have its next copy by
    // then.
    if (passed_ < begun_ &&
        (sending_ ? passed_ - finished_ < window && copyDone(chunk(passed_)) : messageDone(chunk(passed_)))) {
        sending_ ? beginMessage(chunk(passed_)) : beginCopy(chunk(passed_));
        ++passed_;
    }
    while (finished_ < passed_ && (sending_ ? messageDone(chunk(finished_)) : copyDone(chunk(finished_)))) {
        ++finished_;
    }
    return begun_ + passed_ + finished_ != before;
}

void Pipe::beginMessage(const Chunk& chunk) {
    void* data = ring_ != nullptr ? static_cast<std::byte*>(ring_->host) + chunk.slot * chunkBytes_
                                  : reinterpret_cast<void*>(address_ + chunk.offset);
    messages_[chunk.slot] = sending_ ? world_.startSend(data, chunk.bytes, peer_, Channel::Data)
                                     : world_.startReceive(data, chunk.bytes, peer_, Channel::Data);
}

bool Pipe::messageDone(const Chunk& chunk) {
    return world_.finished(messages_[chunk.slot]);
}

void Pipe::beginCopy(const Chunk& chunk) {
    if (ring_ == nullptr) {
        return;
    }
    attempt(fault_, [&] {
        const CUdeviceptr staged = ring_->address + chunk.slot * chunkBytes_;
        const CUdeviceptr onGpu = address_ + chunk.offset;
        device_->driver().cuMemcpyAsync(sending_ ? staged : onGpu, sending_ ? onGpu : staged, chunk.bytes,
                                        stream_);
        device_->driver().cuEventRecord(copied_[chunk.slot], stream_);
    });
}

bool Pipe::copyDone(const Chunk& chunk) {
    bool done = true;
    if (ring_ != nullptr) {
        attempt(fault_, [&] { done = device_->reached(copied_[chunk.slot]); });
    }
    return done;
}

}  // namespace nvbandwidth
