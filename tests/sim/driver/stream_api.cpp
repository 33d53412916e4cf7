// Streams and events.
#include "process.hpp"

using namespace nvbandwidth::sim;

namespace {

void synchronise(Process& process, const Stream& stream) {
    process.waitUntil([&] { return stream.queue.empty(); });
    process.scheduler.observe(stream.gpu, true);
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return contextCall(__func__, [&](Process& process) {
        require(flags <= CU_STREAM_NON_BLOCKING);
        process.add(process.streams, stream, std::make_shared<Stream>(Stream{process.currentGpu()}));
    });
}

CUresult cuStreamDestroy(CUstream handle) {
    return contextCall(__func__, [&](Process& process) {
        const auto stream = process.find(process.streams, handle);
        process.scheduler.advance();
        process.scheduler.observe(stream->gpu, true);
        process.remove(process.streams, handle);
    });
}

CUresult cuStreamSynchronize(CUstream handle) {
    return contextCall(__func__, [&](Process& process) {
        const auto stream = process.find(process.streams, handle);
        process.quiesce(stream->gpu);
        synchronise(process, *stream);
    });
}

CUresult cuCtxSynchronize() {
    return contextCall(__func__, [&](Process& process) {
        const int gpu = process.currentGpu();
        process.quiesce(gpu);
        for (const auto& [handle, stream] : Handles<Stream>(process.streams)) {
            if (stream->gpu == gpu && stream->burst) {
                synchronise(process, *stream);
            }
        }
    });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    return contextCall(__func__, [&](Process& process) {
        require(flags == 0);
        const auto stream = process.find(process.streams, handle);
        if (const auto moment = process.find(process.events, event)->moment) {
            process.submit(stream, Wait{moment});
        }
    });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    return contextCall(__func__, [&](Process& process) {
        const bool timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
        process.add(process.events, event, std::make_shared<Event>(Event{process.currentGpu(), timed}));
    });
}

CUresult cuEventDestroy(CUevent event) {
    return contextCall(__func__, [&](Process& process) { process.remove(process.events, event); });
}

CUresult cuEventRecord(CUevent eventHandle, CUstream streamHandle) {
    return contextCall(__func__, [&](Process& process) {
        const auto event = process.find(process.events, eventHandle);
        const auto stream = process.find(process.streams, streamHandle);
        if (event->gpu != stream->gpu) {
            process.misuse(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
        }
        event->moment = std::make_shared<Moment>();
        process.submit(stream, Record{event->moment});
    });
}

CUresult cuEventQuery(CUevent handle) {
    bool ready = false;
    const CUresult status = contextCall(__func__, [&](Process& process) {
        const auto event = process.find(process.events, handle);
        process.scheduler.advance();
        ready = !event->moment || event->moment->reached;
        if (ready) {
            process.scheduler.observe(event->gpu, false);
        } else {
            process.scheduler.poll();
        }
    });
    return status == CUDA_SUCCESS && !ready ? CUDA_ERROR_NOT_READY : status;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent startHandle, CUevent endHandle) {
    return contextCall(__func__, [&](Process& process) {
        const auto start = process.find(process.events, startHandle);
        const auto end = process.find(process.events, endHandle);
        require(start->timed && end->timed && start->moment && end->moment && start->gpu == end->gpu,
                CUDA_ERROR_INVALID_HANDLE);
        require(start->moment->reached && end->moment->reached, CUDA_ERROR_NOT_READY);
        const Ticks elapsed = process.scheduler.absolute(*end->moment->reached) -
                              process.scheduler.absolute(*start->moment->reached);
        *milliseconds = static_cast<float>(static_cast<double>(elapsed) / ticksPerSecond * 1e3);
    });
}

// CUDA 13's header renames it, and a driver still has the old name for programs built with CUDA 12.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent startHandle, CUevent endHandle) {
    return cuEventElapsedTime_v2(milliseconds, startHandle, endHandle);
}
#endif
