// Linear quantisation. Each is one step, so that it is cheap enough to stay in a kernel's reads.

fn centre_i32(code: i32, zero: i32) -> i32 { return code - zero; }

fn centre_u32(code: u32, zero: u32) -> i32 { return i32(code) - i32(zero); }

fn dequantize_i32(code: i32, zero: i32, scale: f32) -> f32 { return f32(code - zero) * scale; }

fn dequantize_u32(code: u32, zero: u32, scale: f32) -> f32 {
  return f32(centre_u32(code, zero)) * scale;
}

fn dequantize_f32(code: f32, zero: f32, scale: f32) -> f32 { return (code - zero) * scale; }
