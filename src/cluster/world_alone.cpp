// The World of a build without MPI. It has one rank, which has nobody to send to.
#ifndef NVBANDWIDTH_HAS_MPI

#include <stdexcept>

#include "nvbandwidth/cluster/world.hpp"

namespace nvbandwidth {
namespace {

[[noreturn]] void refuseMessage() {
    throw std::logic_error("a message to another rank in a build without MPI");
}

}  // namespace

struct World::Mpi {};

World::World(bool /*useMpi*/, Fatal /*fatal*/) {}

World::~World() = default;

std::string World::libraryVersion() {
    return {};
}

std::optional<bool> World::claimsCudaSupport() const {
    return std::nullopt;
}

void World::post(int /*to*/, Channel /*channel*/, std::string /*bytes*/) {
    refuseMessage();
}

bool World::flushed() {
    return true;
}

std::optional<Message> World::poll(Channel /*channel*/, std::optional<int> /*from*/) {
    return std::nullopt;
}

World::Request World::startSend(const void* /*data*/, std::size_t /*bytes*/, int /*to*/,
                                Channel /*channel*/) {
    refuseMessage();
}

World::Request World::startReceive(void* /*data*/, std::size_t /*bytes*/, int /*from*/, Channel /*channel*/) {
    refuseMessage();
}

bool World::finished(Request& request) {
    return !request.active_;
}

}  // namespace nvbandwidth

#endif
