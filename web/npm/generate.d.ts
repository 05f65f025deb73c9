/** `generate`, which `onnxide` and `onnxide/plan` share. */

import type { Feeds, ValueInfo } from "./tensors.js";

/** A session of `load` or of `loadPlan`. */
interface AnySession {
  readonly inputs: ValueInfo[];
}

type Ids = Iterable<number | bigint>;

/** The token ids that a decoder writes after `prompt`, one at a time. */
export function generate(
  session: AnySession,
  prompt: Ids,
  options?: GenerateOptions,
): AsyncGenerator<number, void, undefined>;

export interface GenerateOptions {
  /** By default there is no limit but the model's. */
  maxTokens?: number;
  /** Ids that end the text. They are not yielded. */
  stop?: Ids | number | bigint;
  /** Default: 0, which always takes the likeliest token. */
  temperature?: number;
  /** Draw among this many of the likeliest tokens. Default: 0, which is all. */
  topK?: number;
  /** Draw among the fewest likeliest tokens that hold this share. Default: 1. */
  topP?: number;
  /** Above 1, tokens that the text already has become less likely. Default: 1. */
  repetitionPenalty?: number;
  seed?: number | bigint;
  /**
   * Other inputs. One that follows the tokens is a session that takes their ids, or a function of
   * the ids and of the first one's position.
   */
  feeds?: Record<
    string,
    | Feeds[string]
    | AnySession
    | ((ids: number[], start: number) => Feeds[string] | Promise<Feeds[string]>)
  >;
  /** What the prompt follows. It gains the prompt and each token that is yielded. */
  state?: GenerationState;
  /** May change the logits in place, or give others, before each token is chosen. */
  onLogits?: (logits: Float32Array, tokens: number[]) => unknown;
  /** The most tokens of a prompt that one run takes. Default: 512. */
  chunkSize?: number;
  signal?: AbortSignal;
}

/** A text so far, with its cache on the GPU. */
export class GenerationState {
  readonly tokens: readonly number[];
  /** Another that goes on by itself. They share the cache until they differ. */
  clone(): GenerationState;
  /** Free the cache, and start again from nothing. */
  close(): void;
}
