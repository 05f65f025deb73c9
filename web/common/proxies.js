// Vue and its like wrap state in proxies, through which a class cannot reach its private fields.

const SELF = Symbol("self");

/** An object that can be found again behind a proxy. Proxies leave functions as they are. */
export class Proxyable {
  [SELF] = () => this;
}

/** @template {Proxyable} T @param {T} object @returns {T} */
export const unproxied = (object) => /** @type {T} */ (object[SELF]());

/** Make the methods and getters of a class work on a proxy too. @param {{prototype: Proxyable}} type */
export function workThroughProxies({ prototype }) {
  for (const [name, member] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    const kind = member.get ? "get" : "value";
    const method = member[kind];
    if (name === "constructor" || typeof method !== "function") continue;
    /** @this {Proxyable} @param {unknown[]} args */
    member[kind] = function (...args) {
      return method.apply(unproxied(this), args);
    };
    Object.defineProperty(prototype, name, member);
  }
}
