// Crops, resizes and normalises a picture into a tensor. The executor uses this text as it is.

struct Job {
  gain: vec3f,
  form: u32,
  bias: vec3f,
  planar: u32,
  size: vec2u,
  // The tensor's pixels that show the picture. The rest are black.
  inner_start: vec2u,
  inner_end: vec2u,
  // In the picture's pixels: where the tensor's corner lies, and how large its pixels are.
  corner: vec2f,
  pitch: vec2f,
  // The words of the tensor that are bound.
  first: u32,
  words: u32,
}

const FLOAT32 = 0u;
const INT32 = 1u;
const FLOAT16 = 2u;
const UINT8 = 3u;

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var picture: texture_2d<f32>;
@group(0) @binding(2) var<storage, read_write> tensor: array<u32>;

// A triangle filter that widens as the picture shrinks, so that every pixel counts.
fn colour_at(pixel: u32) -> vec3f {
  let at = vec2u(pixel % job.size.x, pixel / job.size.x);
  if any(at < job.inner_start) || any(at >= job.inner_end) { return job.bias; }
  let centre = job.corner + (vec2f(at) + 0.5) * job.pitch;
  let radius = max(job.pitch, vec2f(1.0));
  let start = max(vec2i(centre - radius + 0.5), vec2i(0));
  let end = min(vec2i(centre + radius + 0.5), vec2i(textureDimensions(picture)));
  var sum = vec4f();
  for (var y = start.y; y < end.y; y++) {
    for (var x = start.x; x < end.x; x++) {
      let near = max(1.0 - abs(vec2f(vec2i(x, y)) + 0.5 - centre) / radius, vec2f());
      sum += near.x * near.y * vec4f(textureLoad(picture, vec2i(x, y), 0).rgb, 1.0);
    }
  }
  return sum.rgb / sum.a * job.gain + job.bias;
}

// The nearest finite float16. The built-in may round either way, and is undefined past the range.
fn half_bits(value: f32) -> u32 {
  let size = min(abs(value), 65504.0);
  let bits = bitcast<u32>(size) - (112u << 23u);
  let normal = (bits + 0xfffu + ((bits >> 13u) & 1u)) >> 13u;
  return select(normal, u32(round(size * 0x1p24f)), size < 0x1p-14f) | ((bitcast<u32>(value) >> 31u) << 15u);
}

fn bits_of(value: f32) -> u32 {
  if job.form == FLOAT32 { return bitcast<u32>(value); }
  if job.form == FLOAT16 { return half_bits(value); }
  return u32(value + 0.5);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let thread = id.y * groups.x * 64u + id.x;
  let pixels = job.size.x * job.size.y;
  let planar = job.planar != 0u;
  if job.form <= INT32 && job.words == pixels * 3u {
    if thread >= pixels { return; }
    let colour = colour_at(thread);
    for (var c = 0u; c < 3u; c++) {
      tensor[select(thread * 3u + c, c * pixels + thread, planar)] = bits_of(colour[c]);
    }
  } else if thread < job.words {
    // Pixels share words, or their channels lie on different pages: a thread takes one word.
    let count = select(select(1u, 2u, job.form == FLOAT16), 4u, job.form == UINT8);
    var word = 0u;
    for (var slot = 0u; slot < count; slot++) {
      let i = (job.first + thread) * count + slot;
      if i >= pixels * 3u { break; }
      let colour = colour_at(select(i / 3u, i % pixels, planar));
      word |= bits_of(colour[select(i % 3u, i / pixels, planar)]) << (slot * 32u / count);
    }
    tensor[thread] = word;
  }
}
