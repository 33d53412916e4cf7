#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace nvbandwidth {

enum class Channel : std::uint8_t { Command, Reply, Barrier, Heartbeat, RollCall, Present, Data, Receipt };

struct Message {
    int from = 0;
    std::string bytes;
};

// The ranks of the job and the messages between them: the only user of MPI. Nothing here blocks on a peer,
// so that every wait can have a deadline. Only the thread that made it may use it.
class World {
public:
    // Called when MPI itself fails, after which no rank can be reached. It must not return.
    using Fatal = std::function<void(const std::string&)>;

    // A transfer under way, from or into memory that the caller keeps.
    class Request {
    public:
        Request() = default;

    private:
        friend class World;
        alignas(void*) std::array<std::byte, sizeof(void*)> handle_{};
        bool active_ = false;
    };

    // Without `useMpi` the world is this process alone, and MPI is never started.
    World(bool useMpi, Fatal fatal);
    // Waits for the other ranks.
    ~World();
    World(const World&) = delete;
    World& operator=(const World&) = delete;

    // Empty in a build without MPI.
    static std::string libraryVersion();

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }
    [[nodiscard]] int localRank() const { return localRank_; }
    [[nodiscard]] std::optional<bool> claimsCudaSupport() const;

    // Sends in the background.
    void post(int to, Channel channel, std::string bytes = {});
    // Whether all that was posted has left.
    bool flushed();
    std::optional<Message> poll(Channel channel, std::optional<int> from = std::nullopt);

    Request startSend(const void* data, std::size_t bytes, int to, Channel channel);
    Request startReceive(void* data, std::size_t bytes, int from, Channel channel);
    bool finished(Request& request);

private:
    struct Mpi;

    std::unique_ptr<Mpi> mpi_;
    int rank_ = 0;
    int size_ = 1;
    int localRank_ = 0;
};

}  // namespace nvbandwidth
