#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "bitlens/scheduler.h"

namespace bitlens::server {

/// What /metrics reports. Any thread may use it.
class Metrics {
 public:
  void count_response(int status);
  void time_first_token(double seconds);
  void time_completion(double seconds);

  /// Every metric, in Prometheus' text format. An encoder has no scheduler.
  std::string report(const Scheduler* scheduler) const;

 private:
  struct Histogram {
    static constexpr std::array kBounds = {0.01, 0.03, 0.1,  0.3,   1.0,
                                           3.0,  10.0, 30.0, 100.0, 300.0};

    void observe(double seconds);
    std::string report(std::string_view name, std::string_view help) const;

    std::array<int64_t, kBounds.size()> within{};
    int64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<int, int64_t> responses_;
  Histogram first_token_;
  Histogram completion_;
};

}  // namespace bitlens::server
