// Puts the segments of an earlier visit into a session, as if it had just traced them.

import { takeBreak } from "../common/breaks.js";
import { programKey } from "../executor/plan/format.js";

/** @import { Device } from "../executor/gpu/device.js" */
/** @import { Segment } from "../executor/plan/format.js" */
/** @import { Session } from "../executor/run/session.js" */
/** @import { Exchange } from "./compilation.js" */

/**
 * By id, the segments, with their variants filled in, and what each was traced for.
 * @typedef {Map<number, {segment: Segment, request: any, blobs: Uint8Array[]}>} Traced
 */

/** @param {Exchange[]} exchanges */
export async function traced(exchanges) {
  /** @type {Traced} */
  const found = new Map();
  for (const { request: json, answer } of exchanges) {
    await takeBreak();
    const [{ request, segment: id, positions }, { reply }] = [json, answer[0]].map((text) =>
      JSON.parse(text),
    );
    const segment = found.get(id)?.segment;
    if (segment) {
      for (const [i, position] of positions.entries())
        segment.main.steps[position] = reply.steps[i];
      Object.assign(segment.shaders, reply.shaders);
      segment.expressions = reply.expressions;
    } else {
      found.set(reply.id, { segment: reply, request, blobs: answer[1] });
    }
  }
  return found;
}

/** @param {Session} session @param {Traced} found */
export async function restore({ workspace }, found) {
  // A shader comes with whichever answer needed it first, which may be a later segment's.
  for (const { segment } of found.values()) {
    for (const [id, shader] of Object.entries(segment.shaders)) workspace.shaders.set(+id, shader);
  }
  for (const { segment, request, blobs } of found.values()) {
    // This visit may never need it.
    if (segment.id) for (const step of segment.main.steps) if ("shader" in step) step.lazy = true;
    await workspace.install(segment, blobs);
    const parent = found.get(request.parent)?.segment;
    if (!parent) {
      const key = programKey(request.feeds, request.outputs, request.keep);
      workspace.programs.set(key, [...(workspace.programs.get(key) ?? []), segment]);
    } else if ("loop" in request) {
      ((parent.requests ?? [])[request.loop].body ??= []).push(segment);
    } else {
      (parent.next ??= []).push(segment);
    }
  }
}

/** Start compiling the shaders that the first run needed. @param {Device} device @param {Traced} found */
export async function compileAhead(device, found) {
  const all = [...found.values()];
  const shaders = Object.assign({}, ...all.map(({ segment }) => segment.shaders));
  for (const [i, { segment, request }] of all.entries()) {
    if (i && !("parent" in request)) return;
    for (const step of [...segment.setup.steps, ...segment.main.steps]) {
      if ("shader" in step) device.pipelines.get(shaders[step.shader], step.label);
      await takeBreak();
    }
  }
}
