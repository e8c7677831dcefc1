/** A token's number cannot be known beforehand. So tests write `[EMAIL_1]` for the first address that the model reads. */
const TOKEN = /\[([A-Z_]+)_(\d{6})\]/g
const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value))

/** The tokens of one label in a text or a body, in their order. */
export const tokensIn = (value, label = 'EMAIL') =>
  asText(value).match(new RegExp(`\\[${label}_\\d{6}\\]`, 'g')) ?? []

function replaceIn(value, pattern, replace) {
  const text = asText(value).replace(pattern, replace)
  return typeof value === 'string' ? text : JSON.parse(text)
}

/** `value` with each label's tokens counted from 1. */
export const counted = (value) =>
  replaceIn(
    value,
    TOKEN,
    (token, label) => `[${label}_${[...new Set(tokensIn(value, label))].indexOf(token) + 1}]`,
  )

/** `reply` with the numbers that `body` has, also in a token that has been changed. */
export const asRead = (body, reply) =>
  replaceIn(reply, /([A-Z]+(?:\\*_[A-Z]+)*)(\\*_)(\d)(?!\d)/gi, (found, label, joint, count) => {
    const name = label.replaceAll('\\', '').toUpperCase()
    const token = [...new Set(tokensIn(body, name))][count - 1]
    return token ? label + joint + token.slice(-7, -1) : found
  })
