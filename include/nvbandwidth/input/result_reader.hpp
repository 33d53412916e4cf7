#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth {

// Loads a JSON result of this program or of NVIDIA's nvbandwidth, skipping any launcher output around it.
// Every GpuId, rank and matrix shape in the Report is in range. Throws UsageError.
Report readResult(const std::filesystem::path& path);

// The same for UTF-8 text. The name stands for the text in messages.
Report parseResult(std::string_view text, const std::string& name);

}  // namespace nvbandwidth
