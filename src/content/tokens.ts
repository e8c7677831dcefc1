/** How a token is written, such as `[EMAIL_482913]`. */

/** Six digits. A request with more values than those can tell apart goes on with eight. */
export const TOKEN = /\[([A-Z\d_]{1,64})_(\d{6,8})\]/g
/** The same, also after a rail has changed its letter case. */
export const TOKEN_IN_ANY_CASE = new RegExp(TOKEN, 'gi')
/** The same, also with the backslashes that Markdown puts in. */
export const TOKEN_IN_MARKDOWN =
  /\\\[[A-Z\d_\\]{1,128}_\d{6,8}\\\]|\[[A-Z\d_\\]{1,128}_\d{6,8}\\?\]/g

const TOKEN_AT = new RegExp(TOKEN, 'iy')

/** Does what `text.replace(TOKEN_IN_ANY_CASE, replace)` does, but faster: it jumps from bracket to bracket. */
export function replaceTokens(text: string, replace: (token: string) => string): string {
  let [result, done] = ['', 0]
  for (let at = text.indexOf('['); at !== -1; at = text.indexOf('[', at + 1)) {
    TOKEN_AT.lastIndex = at
    const token = TOKEN_AT.exec(text)?.[0]
    if (!token) continue
    result += text.slice(done, at) + replace(token)
    done = at + token.length
  }
  return result + text.slice(done)
}

/** A finding's label as a token has it. */
export function toTokenLabel(label: string): string {
  return label
    .toUpperCase()
    .replace(/[^A-Z\d]/g, '_')
    .slice(0, 64)
}

export function readLabel(token: string): string {
  return token.slice(1, token.lastIndexOf('_'))
}

export function readNumber(token: string): number {
  return Number(token.slice(token.lastIndexOf('_') + 1, -1))
}

/** `endsInOpenToken` needs no more of a text's end than this. */
export const MAX_TOKEN_LENGTH = 144

/** Whether `text` ends in what may yet become a token. */
export function endsInOpenToken(text: string): boolean {
  return /\\$|\[[A-Z\d_\\]*$/.test(text.slice(-MAX_TOKEN_LENGTH))
}
