{% extends "base/kernel.wgsl" %}
{# One workgroup chooses a token, with no sort. Each token gets its own Gumbel noise, and the
   largest sum over any set of tokens is then a fair draw from that set. If the winner is not among
   the top k or within the top p, then neither is any token that ranks below it, and the draw is
   repeated among those above. Tokens rank by their logits, and equal ones by their ids. #}
{% block globals %}
{% from "reduce/strided.wgsl" import each_item with context %}
{% set every_token = (logits.extent(0), "penalised(%s)") %}
// The best token by some score, and the number and weight of those that were looked at.
struct Tally { score: i32, token: u32, count: u32, weight: f32 }

const NONE = Tally(-0x7fffffff, 0xffffffffu, 0u, 0.0);
const INFINITE = 0x7f800000;

var<workgroup> tallies: array<Tally, {{ threads }}>;
var<workgroup> bins: array<atomic<u32>, 256>;
var<workgroup> narrowed: vec2<u32>;

fn real(word: u32) -> f32 { return bitcast<f32>({{ settings.at("word") }}); }

fn penalised(item: u32) -> f32 {
  let logit = {{ logits.at("item") }};
  let repeats = (({{ seen.at("item / 32u") }} >> (item % 32u)) & 1u) == 1u;
  let is_finite = i32(magnitude_bits(logit)) < INFINITE;
  return select(logit, select(logit / real(2u), logit * real(2u), logit < 0.0), repeats && is_finite);
}

fn joined(a: Tally, b: Tally) -> Tally {
  let wins = select(b.score > a.score, b.token < a.token, b.score == a.score);
  return Tally(select(a.score, b.score, wins), select(a.token, b.token, wins), a.count + b.count, a.weight + b.weight);
}

fn across_threads(own: Tally, thread: u32) -> Tally {
  tallies[thread] = own;
  for (var gap = {{ threads // 2 }}u; gap > 0u; gap /= 2u) {
    workgroupBarrier();
    if thread < gap { tallies[thread] = joined(tallies[thread], tallies[thread + gap]); }
  }
  return workgroupUniformLoad(&tallies[0]);
}

// The constants are those of Chris Wellons's public-domain hash, lowbias32.
fn mixed(word: u32) -> u32 {
  let a = (word ^ (word >> 16u)) * 0x7feb352du;
  let b = (a ^ (a >> 15u)) * 0x846ca68bu;
  return b ^ (b >> 16u);
}

fn noise(item: u32, key: vec2<u32>) -> f32 {
  let fraction = min((f32(mixed(mixed(item ^ key.x) + key.y)) + 0.5) * 0x1p-32f, 0x1.fffp-1f);
  // The draw is won by small fractions, for which 1 - fraction has too few digits.
  let wait = select(-log_f32(1.0 - fraction), fraction * (1.0 + 0.5 * fraction), fraction < 0.01);
  return -log_f32(wait);
}

// The score of the k-th token, a byte at a time from the top. At least k reach `least`.
fn kth_score(k: u32, least: i32, thread: u32) -> i32 {
  var found = vec2(0u, k); // Its bits so far, and its rank among the scores that start so.
  for (var shift = 24u; shift < 32u; shift -= 8u) {
{% call each_item(*every_token) %}
    let score = order_key_f32(value);
    let bits = (u32(score) ^ 0x80000000u) >> shift;
    if score >= least && bits >> 8u == found.x { atomicAdd(&bins[bits & 255u], 1u); }
{% endcall %}
    workgroupBarrier();
    for (var bin = thread; bin < 256u; bin += {{ threads }}u) {
      let own = atomicLoad(&bins[bin]);
      var above = 0u;
      for (var other = select(256u, bin + 1u, own > 0u); other < 256u; other++) { above += atomicLoad(&bins[other]); }
      if above < found.y && above + own >= found.y { narrowed = vec2(found.x * 256u + bin, found.y - above); }
    }
    found = workgroupUniformLoad(&narrowed);
    for (var bin = thread; bin < 256u; bin += {{ threads }}u) { atomicStore(&bins[bin], 0u); }
    workgroupBarrier();
  }
  return i32(found.x ^ 0x80000000u);
}

// A draw among the tokens that rank above the one with this score and id.
fn draw(score: i32, token: u32, top: f32, thread: u32) -> Tally {
  let step = mixed({{ settings.at("6u") }} + mixed({{ settings.at("4u") }}));
  let key = vec2(step, mixed(step ^ mixed({{ settings.at("5u") }} + 1u)));
  let temperature = real(0u);
  var own = NONE;
{% call each_item(*every_token) %}
  let rank = order_key_f32(value);
  let below = select(top - value, 0.0, rank == order_key_f32(top));
  // Further down, no noise makes up the difference, and the quotient might overflow.
  if rank > -INFINITE && select(rank > score, item < token, rank == score) && below <= 80.0 * temperature {
    let scaled = -below / temperature;
    own = joined(own, Tally(order_key_f32(scaled + noise(item, key)), item, 1u, exp_f32(scaled)));
  }
{% endcall %}
  return across_threads(own, thread);
}

fn choose(thread: u32) -> u32 {
  var own = NONE;
{% call each_item(*every_token) %}
  own = joined(own, Tally(order_key_f32(value), item, u32(is_nan_f32(value)), 0.0));
{% endcall %}
  let best = across_threads(own, thread);
  if best.count > 0u || best.score == -INFINITE {
    {{ no_choice }};
    return 0u;
  }
  if real(0u) == 0.0 || best.score == INFINITE { return best.token; }

  let k = {{ settings.at("3u") }};
  var least = -INFINITE;
  if k < {{ logits.extent(0) }} {
    // Every thread has a token as good as the worst of their best, which rules most tokens out.
    let worst = -across_threads(Tally(-own.score, 0u, 0u, 0.0), thread).score;
    least = kth_score(k, select(least, worst, k <= {{ threads }}u), thread);
  }
  let top = penalised(best.token);
  var drawn = draw(least, NONE.token, top, thread);
  let most_weight = real(1u) * drawn.weight;
  while drawn.count > k || real(1u) < 1.0 {
    let above = draw(order_key_f32(penalised(drawn.token)), drawn.token, top, thread);
    if above.count == 0u || (above.count < k && above.weight < most_weight) { break; }
    drawn = above;
  }
  return drawn.token;
}
{% endblock %}
{% block body %}
  let chosen = choose(thread);
  if thread == 0u {
    {{ token.write("0u", "vec2(chosen, 0u)" if token.dtype.bits == 64 else token.type ~ "(chosen)") }};
  }
  for (var word = thread; word < {{ seen.extent(0) }}; word += {{ threads }}u) {
    let bit = select(0u, 1u << (chosen % 32u), word == chosen / 32u);
    {{ now_seen.write("word", seen.at("word") ~ " | bit") }};
  }
{% endblock %}
