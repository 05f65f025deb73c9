// Loads a model into a session: its weights go to the GPU, and its graph to the compiler.

import { takeBreak } from "../common/breaks.js";
import { throwIfCancelled } from "../common/errors.js";
import { hostRangesComeFirst, readData, readModel, skimModel } from "../loader/model.js";
import { checkHeaders } from "../loader/remote.js";
import { compareRepeats } from "../loader/repeats.js";
import { dataSource } from "../loader/sources.js";
import { HeadStart } from "./head_start.js";
import { PlanCache } from "./plan_cache.js";
import { unpack } from "./protocol.js";

/** @import { Session } from "../executor/run/session.js" */
/** @import { OpenFile } from "../loader/files.js" */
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
 * @property {import("./head_start.js").Expected} [expected]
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
  /** Set once the graph is known, which may be before its file has been read to the end. @type {Promise<(Place & DataFile)[]> | undefined} */
  #files;
  /** Whether the compiler has had to answer. If the cache did, a guess would start Python. */
  #isNew = false;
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
    const expected = loading.expected ?? { sizes: {}, decoding: "generate" };
    this.headStart = new HeadStart(session, compilation, expected);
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

    const summary = await this.#readData(await this.#readModel(file));
    await this.#report(0, 0);
    await plans?.attach(session, compilation);
    if (this.#isNew) this.headStart.loaded();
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

  /** Gives the model's data files. @param {OpenFile} file */
  async #readModel(file) {
    const { device } = this.session;
    const skimming = new AbortController();
    /** @type {Uint8Array} */
    let nodes = NOTHING;
    /** @param {{model: Uint8Array, weights: number[]}} stripped */
    const readGraph = ({ model, weights }) =>
      (this.#files ??= this.#readGraph(file.name, [nodes, model], weights));
    const skim = async () => {
      // The whole reading meets, and reports, any fault in the file.
      const stripped = await skimModel(file, skimming.signal).catch(() => {});
      if (!stripped || skimming.signal.aborted) return;
      await readGraph(stripped);
      this.#guess();
    };
    const { size, ...stripped } = await readModel(
      file,
      this.reading,
      async (found) => void (beginsAsUsual(found.head) || (await this.#diagnose(found, false))),
      async (outline) => {
        nodes = outline.nodes;
        if (await this.#plans?.recognise([outline.before, nodes], device)) return;
        await this.#checkOutline(file.name, outline);
        this.#meanwhile(skim());
      },
    ).finally(() => skimming.abort());
    this.#finishedBytes = size;
    const files = await readGraph(stripped);
    // A small file has no outline, but its data files may be large.
    if (files.length && nodes === NOTHING) await this.#plans?.recognise([stripped.model], device);
    return files;
  }

  /** @param {string} name @param {Uint8Array[]} graph @param {number[]} weights */
  async #readGraph(name, graph, weights) {
    await this.#plans?.include([...graph, JSON.stringify(weights)]);
    return this.#tell("read", { name, weights }, graph);
  }

  /** Unknown operators are refused before the weights download. @param {string} name @param {Outline} outline */
  async #checkOutline(name, { nodes, before, after, afterLength }) {
    const tail = await after();
    const message = { name, unread: tail ? 0 : (afterLength ?? null) };
    const checked = this.compilation.ask("outline", message, [nodes, before, tail ?? NOTHING]);
    // The download does not wait for Python to start.
    if (this.loading.isRunning()) await this.#unlessStopped(checked);
    else this.#meanwhile(checked);
  }

  /** Gives the model's summary. @param {(Place & DataFile)[]} files */
  async #readData(files) {
    const { model, data, dataOption } = this.loading;
    const located = [];
    for (const file of files) {
      const source = await dataSource(file, files, model, data, dataOption);
      located.push({ ...file, open: this.#openFile.bind(this, source) });
    }
    // A guess that has the small tensors saves the first run its trace, which is worth a short wait.
    const waits = hostRangesComeFirst(files);
    /** @type {Promise<any> | undefined} */
    let summary;
    const small = await readData(
      located,
      this.reading,
      async (found) => {
        if (beginsAsText(found.head)) await this.#diagnose(found, true);
        if (!waits) this.#guess();
      },
      (small) => {
        if (waits) this.#meanwhile((summary ??= this.#fill(small)).then(() => this.#guess()));
      },
    );
    for (const { extent } of files) this.#finishedBytes += extent;
    return summary ?? this.#fill(small);
  }

  /** @param {Uint8Array} small */
  async #fill(small) {
    await this.#plans?.include([small]);
    return this.#tell("fill", {}, [small]);
  }

  #guess() {
    if (this.#isNew) this.headStart.graphIsRead();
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
    this.#isNew = true;
    return reply;
  }

  /** @param {number} loaded @param {number | undefined} total */
  #report(loaded, total) {
    const done = this.#finishedBytes;
    const all = total === undefined ? null : done + total;
    this.headStart.progress(done + loaded, all);
    return this.loading.onProgress?.(done + loaded, all);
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
