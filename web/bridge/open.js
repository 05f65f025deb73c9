// Loads a model into a session: its weights go to the GPU, and its graph to the compiler.

import { takeBreak } from "../common/breaks.js";
import { throwIfCancelled } from "../common/errors.js";
import { readData, readModel } from "../loader/model.js";
import { checkHeaders } from "../loader/remote.js";
import { compareRepeats } from "../loader/repeats.js";
import { dataSource } from "../loader/sources.js";
import { PlanCache } from "./plan_cache.js";
import { unpack } from "./protocol.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { Beginning, DataFile } from "../loader/model.js" */
/** @import { Place, Source } from "../loader/sources.js" */
/** @import { Outline } from "../loader/strip.js" */
/** @import { Compilation } from "./compilation.js" */
/** @import { Peer } from "./protocol.js" */

/**
 * @typedef {object} Loading
 * @property {Source} model
 * @property {Map<string, Source>} data Data files, by the names that the caller gave them.
 * @property {(location: string) => string} dataOption How the caller's language gives one.
 * @property {object} options The compiler's, as runtime/service.py takes them.
 * @property {() => Promise<Peer>} connect
 * @property {() => boolean} isRunning Whether `connect` has nothing to wait for.
 * @property {string | null} build Identifies the compiler. Without it, no plan is cached.
 * @property {boolean} [cache]
 * @property {unknown} [headers]
 * @property {AbortSignal} [signal]
 * @property {(loaded: number, total: number | null) => unknown} [onProgress]
 */

const NOTHING = new Uint8Array();

/**
 * @param {Session} session @param {Compilation} compilation @param {Loading} loading
 * @returns {Promise<import("./model.js").Summary>}
 */
export async function open(session, compilation, loading) {
  const opening = new Opening(session, compilation, loading);
  try {
    return await opening.run();
  } catch (error) {
    throwIfCancelled(loading.signal);
    opening.signal.throwIfAborted();
    throw error;
  }
}

class Opening {
  /** Ends the download when the compiler, which works beside it, finds a fault. */
  #fault = new AbortController();
  /** @type {PlanCache | null} */
  #plans = null;
  #finishedBytes = 0;
  /** @type {string | undefined} */
  #home;

  /** @param {Session} session @param {Compilation} compilation @param {Loading} loading */
  constructor(session, compilation, loading) {
    this.session = session;
    this.compilation = compilation;
    this.loading = loading;
    this.headers = checkHeaders(loading.headers);
    this.signal = AbortSignal.any([this.#fault.signal, loading.signal ?? []].flat());
    this.reading = {
      constants: session.constants,
      signal: this.signal,
      onProgress: this.#report.bind(this),
    };
  }

  async run() {
    const { session, compilation, loading } = this;
    const { limits, features, info, loss } = session.device;
    if (loss) throw loss;
    const setting = { device: { limits, features, info }, options: loading.options };
    const { request } = compilation.assumeDone({ method: "open", ...setting });
    const [file, plans] = await Promise.all([
      this.#openFile(loading.model, this.signal),
      this.#openPlans(request),
    ]);

    const { name, nodes, model, weights } = await this.#readModel(file);
    const graph = [nodes, model];
    await plans?.include([...graph, JSON.stringify(weights)]);
    /** @type {(Place & DataFile)[]} */
    const files = await this.#tell("read", { name, weights }, graph);

    const small = await this.#readData(files);
    await plans?.include([small]);
    const summary = await this.#tell("fill", {}, [small]);
    await this.#report(0, 0);
    await plans?.attach(session, compilation);
    await session.constants.confirm();
    await compareRepeats(summary.repeats, session.constants);
    this.signal.throwIfAborted();
    return summary;
  }

  /** @param {string} setting */
  async #openPlans(setting) {
    const plans = (this.#plans = await PlanCache.open(this.loading.build, setting));
    if (!plans || plans.isEmpty) this.#meanwhile(this.compilation.wake());
    return plans;
  }

  /** @param {import("../loader/files.js").OpenFile} file */
  async #readModel(file) {
    /** @type {Beginning} */
    let beginning = { name: "", head: NOTHING };
    /** @type {Uint8Array} */
    let nodes = NOTHING;
    const { size, ...stripped } = await readModel(
      file,
      this.reading,
      async (found) => {
        beginning = found;
        if (!beginsAsUsual(found.head)) await this.#diagnose(found, false);
      },
      (outline) => ((nodes = outline.nodes), this.#checkOutline(beginning.name, outline)),
    );
    this.#finishedBytes = size;
    return { ...beginning, ...stripped, nodes };
  }

  /** Unknown operators are refused before the weights download. @param {string} name @param {Outline} outline */
  async #checkOutline(name, { nodes, before, after, afterLength }) {
    if (await this.#plans?.recognise([before, nodes], this.session.device)) return;
    const tail = await after();
    const message = { name, unread: tail ? 0 : (afterLength ?? null) };
    const checked = this.compilation.ask("outline", message, [nodes, before, tail ?? NOTHING]);
    // The download does not wait for Python to start.
    if (this.loading.isRunning()) await this.#unlessStopped(checked);
    else this.#meanwhile(checked);
  }

  /** @param {(Place & DataFile)[]} files */
  async #readData(files) {
    const { model, data, dataOption } = this.loading;
    const located = [];
    for (const file of files) {
      const source = await dataSource(file, files, model, data, dataOption);
      located.push({ ...file, open: this.#openFile.bind(this, source) });
    }
    const small = await readData(located, this.reading, async (found) => {
      if (beginsAsText(found.head)) await this.#diagnose(found, true);
    });
    for (const { extent } of files) this.#finishedBytes += extent;
    return small;
  }

  /** @param {Source} source @param {AbortSignal} signal */
  async #openFile(source, signal) {
    const { cache } = this.loading;
    // Headers are for the model's origin or, if it has none, for that of the first file that has.
    this.#home ??= source.origin;
    const headers = source.origin === this.#home ? this.headers : undefined;
    return source.open({ cache, signal, headers });
  }

  /** Raises if the file is of another kind. @param {Beginning} beginning @param {boolean} isData */
  #diagnose({ name, head }, isData) {
    return this.#unlessStopped(this.compilation.ask("diagnose", { name, data: isData }, [head]));
  }

  /**
   * The compiler's reply, from the cache if that has seen all that was included so far.
   * @param {string} method @param {object} message @param {Uint8Array[]} blobs
   */
  async #tell(method, message, blobs) {
    const known = await this.#plans?.answer();
    await takeBreak();
    if (known) {
      const request = JSON.stringify({ method, ...message });
      this.compilation.assume({ request, blobs, answer: [known, []] });
      return unpack([known, []]).reply;
    }
    const { reply, json } = await this.#unlessStopped(
      this.compilation.tell(method, message, blobs),
    );
    this.#plans?.learn(json);
    return reply;
  }

  /** @param {number} loaded @param {number | undefined} total */
  #report(loaded, total) {
    const done = this.#finishedBytes;
    return this.loading.onProgress?.(done + loaded, total === undefined ? null : done + total);
  }

  /** @param {Promise<unknown>} work */
  #meanwhile(work) {
    work.catch((error) => this.#fault.abort(error));
  }

  /** Python goes on starting after a cancellation, for whoever needs it next. @template T @param {Promise<T>} work */
  #unlessStopped(work) {
    return this.session.device.whileAlive(work, this.signal);
  }
}

/** Exporters write a small `ir_version` first, and then a later field. @param {Uint8Array} head */
const beginsAsUsual = ([tag, version, next]) => tag === 8 && version < 32 && next >= 16;

/** As a page or a Git LFS pointer would, in place of a data file. @param {Uint8Array} head */
const beginsAsText = (head) =>
  /^\s*(<[!a-z][-a-z]{2}|version )/i.test(new TextDecoder().decode(head));
