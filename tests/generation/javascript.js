// `generate` as a page uses it. test_javascript.py gives the files and the oracle's tokens.

const all = (tokens) => Array.fromAsync(tokens);
const failure = (promise, type) =>
  promise.then(
    () => "no error",
    (error) => (error instanceof type ? error.code : `${error}`),
  );
const hasLoop = () =>
  performance.getEntriesByType("resource").some(({ name }) => name.endsWith("generate.mjs"));

/** With no Python on the page. */
export async function fromPlan(url, prompt, encoded) {
  const { GenerationState, generate, loadPlan } = await import("/onnxide/plan.mjs");
  const session = await loadPlan(url);
  const early = hasLoop();
  const feeds = encoded && { encoder_hidden_states: encoded };
  const write = (ids, options) => all(generate(session, ids, { feeds, ...options }));
  const state = new GenerationState();
  const start = await write(prompt.slice(0, 1), { maxTokens: 0, state });
  return {
    downloaded: [early, hasLoop()],
    whole: await write(prompt, { maxTokens: 5 }),
    inTurns: [
      ...start,
      ...(await write(prompt.slice(1), { maxTokens: 2, state, chunkSize: 4 })),
      ...(await write([], { maxTokens: 3, state, temperature: 1, topK: 1 })),
    ],
  };
}

export async function fromModel(url, prompt) {
  const { GenerationState, OnnxideError, generate, load } = await import("/onnxide/onnxide.mjs");
  const session = await load(url);
  const early = hasLoop();
  const whole = await all(generate(session, BigInt64Array.from(prompt, BigInt), { maxTokens: 5 }));
  const before = session.device.memory().live;

  const [state, controller] = [new GenerationState(), new AbortController()];
  const cancelled = generate(session, prompt, { state, signal: controller.signal });
  await cancelled.next();
  controller.abort();
  const errors = [await failure(cancelled.next(), OnnxideError)];
  const overtaken = generate(session, [], { state });
  await overtaken.next();
  await all(generate(session, [], { state, maxTokens: 3 }));
  errors.push(await failure(overtaken.next(), OnnxideError));
  errors.push(await failure(all(generate(session, prompt, { max_tokens: 1 })), OnnxideError));
  const tokens = [...state.tokens];
  state.close();
  const leaked = session.device.memory().live - before;

  await all(generate(session, prompt, { state, maxTokens: 2 }));
  const plan = await session.save();
  session.device.destroy();
  const recovered = await all(generate(session, [], { state, maxTokens: 3 }));
  return { early, whole, errors, tokens, leaked, recovered, plan: plan.toBase64() };
}
