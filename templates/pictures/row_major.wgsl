// Gathers one page of a tensor in row-major order, from one page of its stored order.
// The executor uses this text as it is.

struct Job {
  rank: u32,
  per_word: u32,
  count: u32,
  // The words of each side that are bound.
  source_first: u32,
  source_words: u32,
  first: u32,
  words: u32,
  // An extent and a stride for each axis, innermost first.
  axes: array<vec4u, 32>,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> gathered: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let thread = id.y * groups.x * 64u + id.x;
  if thread >= job.words { return; }
  let bits = 32u / job.per_word;
  var word = select(gathered[thread], 0u, job.source_first == 0u);
  for (var slot = 0u; slot < job.per_word; slot++) {
    var rest = (job.first + thread) * job.per_word + slot;
    if rest >= job.count { break; }
    var place = 0u;
    for (var axis = 0u; axis < job.rank; axis++) {
      place += rest % job.axes[axis].x * job.axes[axis].y;
      rest /= job.axes[axis].x;
    }
    let at = place / job.per_word - job.source_first;
    if at < job.source_words {
      word |= ((source[at] >> (place % job.per_word * bits)) & (~0u >> (32u - bits))) << (slot * bits);
    }
  }
  gathered[thread] = word;
}
