// The forward pass. Per pair it reads z and writes the next z, and nothing else leaves the cache.
#pragma once

#include "attention/tile.h"

namespace attention {

class ForwardWorker : Tile {
 public:
  ForwardWorker(const Problem& problem, Share share)
      : Tile(problem, share),
        moments(layout.width),
        values_(kTileRows, layout.vectors),
        pooled_(kTileRows, layout.vectors),
        totals_(kTileRows, layout.head_vectors) {}

  void run() {
    share.for_each_tile([&](int64_t node, int count) { run_block(node, count); });
  }

  Moments moments;  // of the next z

 private:
  void run_block(int64_t node, int count) {
    start_block(node, count);
    values_.clear(), pooled_.clear(), totals_.clear();
    while (advance({call.out.z == call.in.z ? nullptr : call.out.z, call.in.z})) {
      normalise();
      project();
      gate<false>();
      weigh();
      gather();
      if (call.attention) write_numerators();
      if (problem.updates()) update();
    }
    finish_rows();
    if (call.attention) finish_attention();
  }

  // Σ α·v, Σ α·ê and the denominators, with α not yet normalised.
  GRIT_STAGE void gather() {
    const int vectors = layout.vectors, head_vectors = layout.head_vectors;
    for (int p = 0; p < size; ++p) {
      const int64_t row = rows[p] - first_node;
      const Vec *v = problem.v(columns[p]), *own_gated = gated[p];
      Vec *values = values_[row], *pooled = pooled_[row];
      for (int heads = 0; heads < head_vectors; ++heads) {
        const Vec alpha = weights[p][heads] * masks[p][heads];
        totals_[row][heads] += weights[p][heads];
        for (int t = heads; t < vectors; t += head_vectors) {
          values[t] += alpha * v[t];
          pooled[t] += alpha * own_gated[t];
        }
      }
    }
  }

  // z' = e + dropout(ê)·W_Oe + b_Oe.
  GRIT_STAGE void update() {
    problem.pair_dropout.apply(gated, first, size);
    active.find(gated, size);
    e.for_each(size, [bias = problem.weights.update_bias[0]](Vec& value, int, int t) { value += bias[t]; });
    add_active_rows(e, gated.factor(), problem.weights.update);
    e.write(own(call.out.z), size, layout.width);
    moments.add(e, size);
  }

  // y = (Σ α·v + (Σ α·ê)·W_Ev) / denominator.
  GRIT_STAGE void finish_rows() {
    multiply(values_, values_, pooled_.factor(), problem.weights.pair_value, nodes, layout.slots,
             layout.vectors);
    for (int64_t row = 0; row < nodes; ++row) {
      for (int heads = 0; heads < layout.head_vectors; ++heads) {
        const Vec total = totals_[row][heads], inverse = only_where(total != 0, 1 / total);
        for (int t = heads; t < layout.vectors; t += layout.head_vectors) values_[row][t] *= inverse;
      }
      const int64_t node = first_node + row;
      layout.from_lanes(values_.numbers(row), call.out.y + node * layout.width);
      std::copy_n(totals_.numbers(row), layout.heads, call.totals + node * layout.heads);
    }
  }

  void write_numerators() {
    for (int p = 0; p < size; ++p) {
      write_row(call.attention + (first + p) * layout.heads, layout.heads,
                [&](int t) { return weights[p][t] * masks[p][t]; });
    }
  }

  void finish_attention() {
    const int heads = layout.heads;
    for (int64_t node = first_node; node < first_node + nodes; ++node) {
      for (int64_t pair = call.offsets[node]; pair < call.offsets[node + 1]; ++pair) {
        for (int head = 0; head < heads; ++head)
          call.attention[pair * heads + head] /= call.totals[node * heads + head];
      }
    }
  }

  const Matrix values_, pooled_, totals_;
};

inline void forward(const AttentionCall& call) {
  const Problem problem(call);
  Team<ForwardWorker> team(problem);
  team.run([](ForwardWorker& worker) { worker.run(); });
  if (problem.updates()) team.total(&ForwardWorker::moments).store(call.out.statistics);
}

}  // namespace attention
