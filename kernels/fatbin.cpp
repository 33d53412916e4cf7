#include "fatbin.hpp"

// The assembler embeds the file, which is much quicker to build than a generated array.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    "nvbandwidthFatbin:\n"
    ".incbin \"" NVBANDWIDTH_FATBIN_PATH
    "\"\n"
    ".popsection\n");

extern "C" __attribute__((visibility("hidden"))) const unsigned char nvbandwidthFatbin[];

namespace nvbandwidth::kernels {

const void* fatbin() {
    return nvbandwidthFatbin;
}

}  // namespace nvbandwidth::kernels
