export type { ServedConfig, ServedRails } from './configs.js'
export { createHandler, type HandlerOptions } from './handler.js'
export type { UpstreamOptions } from './upstream-options.js'
