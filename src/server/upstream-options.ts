import { z } from 'zod'
import { delay } from '../engine/options.js'
import { headersSchema } from '../util/validate.js'

/** A provider that the server is a proxy for. */
export interface UpstreamOptions {
  /** Its base URL, such as `https://api.openai.com/v1`. */
  url: string | URL
  /** The key for it. Default: each client's own goes on. */
  apiKey?: string | undefined
  /** Your own headers, such as one that picks a workspace. They replace a client's. */
  headers?: Readonly<Record<string, string>> | undefined
  /** How long the provider may be silent. Default 600 000. */
  idleTimeoutMs?: number | undefined
}

export const IDLE_TIMEOUT_MS = 600_000

export const aKey = z
  .string()
  .trim()
  .regex(/^[!-~]+$/, 'expected printable ASCII with no spaces')

export const upstreamSchema = z.strictObject({
  url: z.preprocess(
    String,
    z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
      .transform((url) => new URL(url))
      .refine(
        (url) => !url.username && !url.password,
        'expected the key in apiKey, not in the URL',
      ),
  ),
  apiKey: aKey.optional(),
  headers: headersSchema.default({}),
  idleTimeoutMs: delay.default(IDLE_TIMEOUT_MS),
})

export type Upstream = z.output<typeof upstreamSchema>
