/** Replace `target[name]` with `wrapper`, which gets the original, bound, before the arguments. */
export function wrap(target, name, wrapper) {
  const original = target[name];
  target[name] = function (...args) {
    return wrapper.call(this, original.bind(this ?? target), ...args);
  };
}
