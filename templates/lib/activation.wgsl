// float32 activations. They run in the epilogues of matrix products, so the common ones have
// no branch and one exponential. The polynomials are minimax fits.

fn relu_f32(x: f32) -> f32 { return select(x, 0.0, is_negative_f32(x)); }

fn prelu_f32(x: f32, slope: f32) -> f32 { return select(x, slope * x, is_negative_f32(x)); }

fn sigmoid_f32(x: f32) -> f32 {
  let decay = exp_nonpositive_f32(-abs(x));
  return keep_nan(select(1.0, decay, x < 0.0) / (1.0 + decay), x);
}

// A series below 1, and beyond that a fit to the base-2 logarithm of 1 - erf.
fn erf_f32(x: f32) -> f32 {
  let z = x * x;
  let series = ((-0.0005660153 * z + 0.004924789) * z - 0.026717708) * z + 0.112804115;
  let near = x * ((series * z - 0.37612355) * z + 1.1283791);
  let t = min(abs(x), 4.5);
  let high = (-0.0016597111 * t + 0.021320341) * t - 0.12787214;
  let far = 1.0 - exp2(((high * t - 0.9442279) * t - 1.612123) * t - 0.0038544347);
  return keep_nan(select(copy_sign_f32(far, x), near, t < 1.0), x);
}

// Fits the base-2 logarithm of the normal distribution's tail, which is under 1e-9 beyond 6.
fn gelu_f32(x: f32) -> f32 {
  let t = min(abs(x), 6.0);
  let high = ((1.3998718e-7 * t - 3.569231e-6) * t + 3.5773133e-5) * t - 0.00015013335;
  let middle = ((high * t - 0.00024260281) * t + 0.007207761) * t - 0.052591782;
  let tail = select(0.0, exp2(((middle * t - 0.45918044) * t - 1.1511078) * t - 1.0), t < 6.0);
  return x * select(1.0 - tail, tail, x < 0.0);
}

// (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel for negative x.
fn gelu_tanh_f32(x: f32) -> f32 {
  return x * sigmoid_f32(x * (1.5957692 + 0.071354816 * x * x));
}

fn swish_f32(x: f32, alpha: f32) -> f32 { return x * sigmoid_f32(alpha * x); }

fn softplus_f32(x: f32) -> f32 { return relu_f32(x) + log1p_f32(exp_f32(-abs_f32(x))); }

fn softsign_f32(x: f32) -> f32 { return div_f32(x, 1.0 + abs_f32(x)); }

fn mish_f32(x: f32) -> f32 { return x * tanh_f32(softplus_f32(x)); }

fn elu_f32(x: f32, alpha: f32) -> f32 {
  return select(x, alpha * expm1_f32(x), is_negative_f32(x));
}

fn celu_f32(x: f32, alpha: f32) -> f32 {
  return select(x, alpha * expm1_f32(x / alpha), is_negative_f32(x));
}

fn hard_sigmoid_f32(x: f32, alpha: f32, beta: f32) -> f32 {
  let line = alpha * x + beta;
  return keep_nan(clamp(line, 0.0, 1.0), line);
}

fn hard_swish_f32(x: f32) -> f32 { return x * clamp(x * 0.16666667 + 0.5, 0.0, 1.0); }
