// Heads in lanes. Inside the kernel, channels are ordered [channel of a head][head], so that a sum over a
// head is a sum of vectors, and a softmax runs on all heads at once. Tensors keep the order [head][channel].
#pragma once

#include <vector>

#include "common/matrix.h"

namespace attention {

struct Layout {
  Layout(int heads, int head_width)
      : heads(heads),
        head_width(head_width),
        width(heads * head_width),
        period(period_for(heads)),
        head_vectors(vectors_for(period)),
        vectors(vectors_for(period * head_width)),
        slots(vectors * kLanes),
        plain_vectors(vectors_for(width)),
        slot_of(width) {
    for (int channel = 0; channel < width; ++channel) {
      slot_of[channel] = channel % head_width * period + channel / head_width;
    }
  }

  void to_lanes(const Real* plain, Real* lanes) const {
    for (int channel = 0; channel < width; ++channel) lanes[slot_of[channel]] = plain[channel];
  }
  void from_lanes(const Real* lanes, Real* plain) const {
    for (int channel = 0; channel < width; ++channel) plain[channel] = lanes[slot_of[channel]];
  }

  // The row of W_E that gives a channel's w (part 0) or b (part 1).
  int gate_row(int channel, int part) const { return channel + (channel / head_width + part) * head_width; }

  // Calls visit(index in W_Ev, slot of its input, slot of its output).
  template <class Visit>
  void for_each_pair_value(Visit visit) const {
    for (int from = 0; from < width; ++from) {
      const int* outputs = &slot_of[from / head_width * head_width];
      for (int to = 0; to < head_width; ++to) visit(from * head_width + to, slot_of[from], outputs[to]);
    }
  }

  const int heads, head_width, width;
  const int period;  // the heads, padded until they divide a vector or vectors divide them
  // The vectors that hold one number per head. Vector t has the heads of t % head_vectors.
  const int head_vectors;
  const int vectors, slots;
  const int plain_vectors;  // vectors of a row in the tensors' order
  std::vector<int> slot_of;

 private:
  static int period_for(int heads) {
    int period = 1;
    while (period < heads) period += std::min(period, kLanes);
    return period;
  }
};

}  // namespace attention
