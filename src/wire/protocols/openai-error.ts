import type { Problem } from '../protocol.js'

export function toOpenAIError({ status, code, message, details }: Problem) {
  const type = status < 500 ? 'invalid_request_error' : 'server_error'
  return { error: { message, type, param: null, code, ...details } }
}
