export type { ServedRails } from './configs.js'
export { createHandler, type HandlerOptions } from './handler.js'
