import { extractPdfText } from '../../content/pdf-text.js'
import type { Prompt } from '../../content/prompt.js'
import { race } from '../../util/abort.js'
import { digest } from '../../util/digest.js'
import { isUnreadable } from '../../verdict/fault.js'
import type { RequestState } from './state.js'

/** As bytes, the text takes half the room. */
type Known =
  { readonly text: Buffer; readonly hasUnread: boolean } | { readonly problem: TypeError }

/** A PDF that is being read. The requests that have it share the work, which stops when none of them waits. */
interface Reading {
  readonly known: Promise<Known>
  readonly stop: AbortController
  waiting: number
}

/** Gives the text of each PDF a field. One that cannot be read gets a field that says why. */
export async function readPdfs(state: RequestState, prompt: Prompt): Promise<void> {
  for (const { data, add } of prompt.pdfs.splice(0)) {
    const known = await read(data, state)
    if ('problem' in known) add('', known.problem)
    else {
      if (known.hasUnread) prompt.unread.add('pdf')
      if (known.text.length > 0) add(known.text.toString())
    }
  }
}

async function read(
  data: string | Uint8Array,
  { engine: { cache }, apiKey, signal }: RequestState,
) {
  const key = `pdf ${digest(apiKey + digest(data))}`
  const cached = cache.get<Known | Reading>(key)
  if (cached && !('stop' in cached)) return cached
  const reading = cached ?? startReading(data)
  if (!cached) cache.set(key, reading)
  reading.waiting++
  try {
    const known = await race(reading.known, signal)
    cache.set(key, known, 'text' in known ? known.text.length : 0)
    return known
  } catch (error) {
    if (--reading.waiting === 0) {
      cache.delete(key)
      reading.stop.abort(error)
    }
    throw error
  }
}

function startReading(data: string | Uint8Array): Reading {
  const stop = new AbortController()
  const bytes = typeof data === 'string' ? Buffer.from(data, 'base64') : data
  const known = extractPdfText(bytes, stop.signal).then(
    ({ text, hasUnread }) => ({ text: Buffer.from(text), hasUnread }),
    (error) => {
      if (isUnreadable(error)) return { problem: error }
      throw error
    },
  )
  return { known, stop, waiting: 0 }
}
