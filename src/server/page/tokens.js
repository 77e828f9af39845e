// How tokens are shown.

/** @type {(token: string) => string} With its spaces and line ends visible. */
export const label = (token) => token.replace(/^bytes:/, "").replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "→");

/**
 * What each token adds to the text. A character that is spread over several goes to the last.
 * @type {(tokens: {token: string}[]) => string[]}
 */
export function textOf(tokens) {
  const decoder = new TextDecoder();
  const bytesOf = (token) =>
    /^bytes:(\\x[0-9a-f]{2})+$/.test(token)
      ? Uint8Array.from(token.split("\\x").slice(1), (digits) => parseInt(digits, 16))
      : new TextEncoder().encode(token);
  return tokens.map(({ token }) => decoder.decode(bytesOf(token), { stream: true }));
}

/** @type {(share: number, classes?: string) => object} The settings of an element shaded from 0 to 1. */
export const shade = (share, classes = "") => ({ class: `shaded ${classes}`, "--share": share.toFixed(3) });
