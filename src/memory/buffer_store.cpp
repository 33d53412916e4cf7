#include "nvbandwidth/memory/buffer_store.hpp"

namespace nvbandwidth {

Mapping& BufferStore::own(const BufferId& buffer, Mapping memory) {
    const std::lock_guard lock(mutex_);
    return owned_.emplace(buffer, std::move(memory)).first->second;
}

Mapping& BufferStore::addView(const BufferId& buffer, GpuId accessor, Mapping view) {
    const std::lock_guard lock(mutex_);
    return views_.emplace(std::pair(buffer, accessor), std::move(view)).first->second;
}

Mapping& BufferStore::owned(const BufferId& buffer) {
    const std::lock_guard lock(mutex_);
    return owned_.at(buffer);
}

Mapping& BufferStore::seenBy(const BufferId& buffer, GpuId accessor) {
    const std::lock_guard lock(mutex_);
    const auto view = views_.find({buffer, accessor});
    return view != views_.end() ? view->second : owned_.at(buffer);
}

}  // namespace nvbandwidth
