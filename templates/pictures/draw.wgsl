// Paints a tensor on a canvas of its own size. The executor uses this text as it is.

struct Job {
  // Of x, y and the channel.
  strides: vec3u,
  channels: u32,
  form: u32,
  low: f32,
  gain: f32,
  premultiplied: u32,
}

const FLOAT32 = 0u;
const INT32 = 1u;
const FLOAT16 = 2u;
const INT64 = 4u;

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> tensor: array<u32>;

fn element(i: u32) -> f32 {
  switch job.form {
    case FLOAT32: { return bitcast<f32>(tensor[i]); }
    case INT32: { return f32(bitcast<i32>(tensor[i])); }
    case FLOAT16: { return unpack2x16float(tensor[i / 2u])[i % 2u]; }
    case INT64: {
      let low = bitcast<i32>(tensor[i * 2u]);
      return f32(low) + (f32(bitcast<i32>(tensor[i * 2u + 1u])) + f32(low < 0)) * 0x1p32f;
    }
    default: { return f32((tensor[i / 4u] >> (i % 4u * 8u)) & 255u); }
  }
}

// One triangle that covers the canvas.
@vertex
fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {
  return vec4f(f32(i & 1u) * 4.0 - 1.0, f32(i & 2u) * 2.0 - 1.0, 0.0, 1.0);
}

@fragment
fn paint(@builtin(position) at: vec4f) -> @location(0) vec4f {
  let pixel = u32(at.x) * job.strides.x + u32(at.y) * job.strides.y;
  var colour = vec4f(1.0);
  for (var c = 0u; c < max(job.channels, 3u); c++) {
    colour[c] = saturate((element(pixel + c % job.channels * job.strides.z) - job.low) * job.gain);
  }
  return vec4f(colour.rgb * select(1.0, colour.a, job.premultiplied != 0u), colour.a);
}
