/** Secrets are put together here, so that no file holds one that a scanner would flag. */
const ALPHABET = 'aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0'
export const random = (length, from = ALPHABET) =>
  Array.from({ length }, (_, at) => from[(at * 7 + (at >> 3)) % from.length]).join('')

const encoded = (json) => Buffer.from(JSON.stringify(json)).toString('base64url')
export const jwt = (length = 40) =>
  [encoded({ alg: 'HS256' }), encoded({ sub: random(length) }), random(43)].join('.')

const line = (word) => ['-----', word, ' RSA PRIVATE', ' KEY-----'].join('')
export const privateKey = (lines = 25) =>
  [line('BEGIN'), ...Array(lines).fill(random(64)), line('END')].join('\n')

export const API_KEYS = [
  ['sk', '-proj-', random(120)],
  ['sk', '-ant-api03-', random(95)],
  ['AK', 'IA', random(16, 'ABCDEFGH234567')],
  ['AI', 'za', random(35)],
  ['gh', 'p_', random(36)],
  ['github', '_pat_', random(82)],
  ['gl', 'pat-', random(20)],
  ['xo', 'xb-1234567890-', random(24)],
  ['sk', '_live_', random(24)],
  ['h', 'f_', random(34)],
  ['np', 'm_', random(36)],
].map((parts) => parts.join(''))

export const urlWith = (password) =>
  ['postgres://admin', `${password}@db.example.com/prod`].join(':')
