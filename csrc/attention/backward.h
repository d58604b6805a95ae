// The backward pass. It recomputes ê and α tile by tile, and w and b too unless the forward pass kept them.
#pragma once

#include <optional>

#include "attention/tile.h"

namespace attention {

struct BackwardProblem : Problem {
  explicit BackwardProblem(const AttentionCall& call)
      : Problem(call),
        pair_value_by_output(transpose(weights.pair_value, layout.slots)),
        update_by_output(transpose(weights.update, layout.width)),
        ones(layout.width) {
    std::fill_n(ones.numbers(0), layout.width, 1);
    if (updates())
      statistics.emplace(layout.width, call.pairs, call.out.statistics.mean, call.d_out.statistics);
  }

  const Matrix pair_value_by_output, update_by_output;
  const Channels ones;
  std::optional<StatisticsGradient> statistics;  // of the next z
};

class BackwardWorker : Tile {
 public:
  BackwardWorker(const BackwardProblem& problem, Share share)
      : Tile(problem, share),
        d_weights(layout),
        d_norm(problem.norm),
        backward_(problem),
        span_(column_span(call, share)),
        d_e_(kTileRows, layout.plain_vectors),
        d_gated_(kTileRows, layout.vectors),
        d_logits_(kTileRows, layout.head_vectors),
        d_y_(kTileRows, layout.vectors),
        d_pooled_(kTileRows, layout.vectors),
        pooled_(kTileRows, layout.vectors),
        inverse_totals_(kTileRows, layout.head_vectors),
        baselines_(kTileRows, layout.head_vectors),
        d_qkv_(kTileRows, 3 * layout.vectors),
        d_q_(share.nodes(), layout.vectors),
        d_kv_(span_.second - span_.first, 2 * layout.vectors) {}

  void run() {
    share.for_each_tile([&](int64_t node, int count) { run_block(node, count); });
  }

  // From the gradients of q, k and v to those of x and of the projections. Any share may attend to this one's
  // nodes, so all must have run.
  GRIT_STAGE void back_through_nodes(const Team<BackwardWorker>& team) {
    const int vectors = layout.vectors, width = layout.width;

    share.for_each_tile([&](int64_t node, int count) {
      d_qkv_.clear();
      for (int row = 0; row < count; ++row) {
        std::copy_n(d_q_[node + row - share.first_node], vectors, d_qkv_[row]);
        for (const auto& worker : team) worker->add_column(node + row, d_qkv_[row] + vectors);
      }
      d_weights.qkv_bias.add_rows(d_qkv_, count);
      e.read(call.in.x + node * width, count, width);
      multiply(d_weights.qkv, d_weights.qkv, d_qkv_.transposed(), e, 3 * layout.slots, count,
               layout.plain_vectors);
      multiply(d_e_, repeated(problem.zeros), d_qkv_.factor(), problem.weights.qkv, count, 3 * layout.slots,
               layout.plain_vectors);
      d_e_.write(call.d_in.x + node * width, count, width);
    });
  }

  Weights d_weights;
  NormGradient d_norm;

 private:
  static std::pair<int64_t, int64_t> column_span(const AttentionCall& call, Share share) {
    const int64_t *begin = call.columns + call.offsets[share.first_node],
                  *end = call.columns + call.offsets[share.end_node];
    if (begin == end) return {0, 0};
    const auto [low, high] = std::minmax_element(begin, end);
    return {*low, *high + 1};
  }

  void run_block(int64_t node, int count) {
    start_block(node, count);
    start_rows();
    const Real *next_z = problem.updates() ? call.out.z : nullptr,
               *d_next_z = next_z ? call.d_out.z : nullptr;
    while (advance({call.d_in.z, next_z, d_next_z, call.in.z})) {
      normalise();
      if (!call.gates) project();
      gate<true>();
      weigh();
      active.find(gated, size);
      active.index_columns();
      back_through_softmax();
      if (problem.updates()) back_through_update();
      back_through_gate();
      back_through_projection();
    }
    const Matrix& d_pair_value = d_weights.pair_value;
    multiply(d_pair_value, d_pair_value, pooled_.transposed(), d_y_, layout.slots, nodes, layout.vectors);
  }

  // A softmax's gradient subtracts Σⱼ α·dα, which per head is y·dy.
  GRIT_STAGE void start_rows() {
    const Matrix y(1, layout.vectors);
    pooled_.clear();
    for (int64_t row = 0; row < nodes; ++row) {
      const int64_t node = first_node + row;
      layout.to_lanes(call.out.y + node * layout.width, y.numbers(0));
      layout.to_lanes(call.d_out.y + node * layout.width, d_y_.numbers(row));
      for (int heads = 0; heads < layout.head_vectors; ++heads) {
        Vec baseline{}, total{};
        for (int t = heads; t < layout.vectors; t += layout.head_vectors) baseline += y[0][t] * d_y_[row][t];
        for (int lane = 0; lane < kLanes; ++lane) {
          const int head = (heads * kLanes + lane) & (layout.period < kLanes ? layout.period - 1 : -1);
          if (head < layout.heads) total[lane] = call.totals[node * layout.heads + head];
        }
        baselines_[row][heads] = sum_every(layout.period, baseline);
        inverse_totals_[row][heads] = only_where(total != 0, 1 / total);
      }
    }
    multiply(d_pooled_, repeated(problem.zeros), d_y_.factor(), backward_.pair_value_by_output, nodes,
             layout.slots, layout.vectors);
  }

  // From dy to the gradients of v and of the logits. `weights` becomes α after dropout.
  GRIT_STAGE void back_through_softmax() {
    const int vectors = layout.vectors, head_vectors = layout.head_vectors, period = layout.period;
    for (int p = 0; p < size; ++p) {
      const int64_t row = rows[p] - first_node;
      const Vec *v = problem.v(columns[p]), *own_gated = gated[p], *d_y = d_y_[row],
                *d_pooled = d_pooled_[row];
      Vec *pooled = pooled_[row], *d_v = d_kv_[columns[p] - span_.first] + vectors;
      for (int heads = 0; heads < head_vectors; ++heads) {
        const Vec alpha = weights[p][heads] * inverse_totals_[row][heads], kept = alpha * masks[p][heads];
        Vec through_v{}, through_gated{};
        for (int t = heads; t < vectors; t += head_vectors) {
          const Vec upstream = d_y[t], value = own_gated[t];
          through_v += upstream * v[t], through_gated += d_pooled[t] * value;
          d_v[t] += kept * upstream, pooled[t] += kept * value;
        }
        const Vec d_logit =
            kept * sum_every(period, through_v + through_gated) - alpha * baselines_[row][heads];
        d_logits_[p][heads] = only_where(magnitude(logits[p][heads]) <= kLogitLimit, d_logit);
        weights[p][heads] = kept;
      }
    }
  }

  // From dz' to the residual's share of de, to W_Oe, and to ê's gradient through the update.
  GRIT_STAGE void back_through_update() {
    backward_.statistics->read(own(call.out.z), own(call.d_out.z), backward_.ones, size, d_e_);
    d_weights.update_bias.add_rows(d_e_, size);
    const Matrix* dropped = &gated;
    if (problem.pair_dropout) {  // ê is needed again, and d_gated_ is free until the last product below
      for (int p = 0; p < size; ++p) std::copy_n(gated[p], layout.vectors, d_gated_[p]);
      problem.pair_dropout.apply(d_gated_, first, size);
      dropped = &d_gated_;
    }
    add_active_columns(d_weights.update, dropped->transposed(), d_e_);
    multiply(d_gated_, repeated(problem.zeros), d_e_.factor(), backward_.update_by_output, size, layout.width,
             layout.vectors, &ahead);
    problem.pair_dropout.apply(d_gated_, first, size);
  }

  // From ê's gradient to those of a, q and k. Those of w and b take the place of w and the roots.
  GRIT_STAGE void back_through_gate() {
    const int vectors = layout.vectors, head_vectors = layout.head_vectors;
    const Vec* score = problem.weights.score[0];
    Vec *d_score = d_weights.score[0], *d_w_bias = d_weights.gate_bias[0], *d_b_bias = d_w_bias + vectors;
    for (int p = 0; p < size; ++p) {
      const int64_t row = rows[p] - first_node;
      const Vec *q = problem.q(rows[p]), *k = problem.k(columns[p]);
      const Vec *own_gated = gated[p], *through_update = d_gated_[p], *d_pooled = d_pooled_[row];
      Vec *w = gates[p], *roots = w + vectors, *d_q = d_q_[rows[p] - share.first_node],
          *d_k = d_kv_[columns[p] - span_.first];
      for (int heads = 0; heads < head_vectors; ++heads) {
        const Vec kept = weights[p][heads], d_logit = d_logits_[p][heads];
        for (int t = heads; t < vectors; t += head_vectors) {
          const Vec value = own_gated[t], root = roots[t];
          const Vec d_b = only_where(value > 0, through_update[t] + kept * d_pooled[t] + d_logit * score[t]);
          const Vec d_product = only_where(root > 0, d_b / (root + root));
          const Vec d_sum = d_product * w[t], d_w = d_product * (q[t] + k[t]);
          d_score[t] += d_logit * value;
          d_q[t] += d_sum, d_k[t] += d_sum;
          d_w_bias[t] += d_w, d_b_bias[t] += d_b;
          w[t] = d_w, roots[t] = d_b;
        }
      }
    }
  }

  // From the gradients of w and b to those of W_E and z.
  GRIT_STAGE void back_through_projection() {
    for (int p = 0; !problem.updates() && p < size; ++p) std::fill_n(d_e_[p], layout.plain_vectors, Vec{});
    for (const int part : {0, layout.slots}) {
      add_active_columns(Rows(d_weights.gate, part), gates.transposed().from(part, 0), e);
    }
    for (const int part : {0, layout.slots}) {
      add_active_rows(d_e_, gates.factor().from(0, part), Rows(problem.weights.gate, part));
    }

    d_norm.add(own(call.in.z), size, d_e_);
    const Vec* scale = problem.norm.scale[0];
    for (int p = 0; p < size; ++p) {
      write_row(own(call.d_in.z) + p * layout.width, layout.width,
                [&, d_e = d_e_[p]](int t) { return d_e[t] * scale[t]; });
    }
  }

  void add_column(int64_t node, Vec* d_kv) const {
    if (node < span_.first || node >= span_.second) return;
    for (int t = 0; t < d_kv_.vectors(); ++t) d_kv[t] += d_kv_[node - span_.first][t];
  }

  const BackwardProblem& backward_;
  const std::pair<int64_t, int64_t> span_;  // the nodes that this share attends to
  const Matrix d_e_, d_gated_, d_logits_;   // per pair of the tile
  const Matrix d_y_, d_pooled_, pooled_, inverse_totals_, baselines_, d_qkv_;  // per node of the block
  const Matrix d_q_;                                                           // per node of the share
  const Matrix d_kv_;                                                          // per node of the span
};

inline void backward(const AttentionCall& call) {
  const BackwardProblem problem(call);
  Team<BackwardWorker> team(problem);
  team.run([](BackwardWorker& worker) { worker.run(); });
  team.run([&](BackwardWorker& worker) { worker.back_through_nodes(team); });
  team.total(&BackwardWorker::d_weights).store(problem.layout, call.d_in);
  if (call.in.norm.weight) team.total(&BackwardWorker::d_norm).store(call.d_in.norm, call.d_in.statistics);
}

}  // namespace attention
