// What the three panels share.

/** Build an element. Strings among the children become text, never markup. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function avatar(name) {
  return element("span", { className: `avatar ${name.toLowerCase()}`, ariaHidden: "true" }, name[0]);
}

/** Call the example application's own backend. */
export async function backend(path) {
  const response = await fetch(`/api${path}`, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function say(panel, text, tone = "good") {
  Object.assign(panel.querySelector("footer"), { textContent: text, className: tone });
}

/** Wrap an action so that its failure shows in the panel's footer. */
export function reporting(panel, action) {
  return async (...values) => {
    try {
      await action(...values);
    } catch (error) {
      const hint = error instanceof TypeError ? ". Is the stack still up?" : "";
      say(panel, error.message + hint, "bad");
    }
  };
}
