import { extractPdfText } from '../../content/pdf-text.js'
import type { Prompt } from '../../content/prompt.js'
import { race } from '../../util/abort.js'
import { digest } from '../../util/digest.js'
import { isUnreadable } from '../../verdict/fault.js'
import type { RequestState } from './state.js'

/** As bytes, the text takes half the room. */
interface Known {
  readonly text: Buffer
  readonly hasUnread: boolean
}

/** Gives the text of each PDF a field. One that cannot be read gets a field that says why. */
export async function readPdfs(state: RequestState, prompt: Prompt): Promise<void> {
  for (const { data, add } of prompt.pdfs.splice(0)) {
    try {
      const { text, hasUnread } = await race(read(data, state), state.signal)
      if (hasUnread) prompt.unread.add('pdf')
      if (text.length > 0) add(text.toString())
    } catch (error) {
      if (!isUnreadable(error)) throw error
      add('', error)
    }
  }
}

async function read(
  data: string | Uint8Array,
  { engine: { cache }, apiKey, signal }: RequestState,
): Promise<Known> {
  const key = `pdf ${digest(apiKey + digest(data))}`
  let known = cache.get<Known>(key)
  if (!known) {
    const bytes = typeof data === 'string' ? Buffer.from(data, 'base64') : data
    const { text, hasUnread } = await extractPdfText(bytes, signal)
    known = { text: Buffer.from(text), hasUnread }
    cache.set(key, known, known.text.length)
  }
  return known
}
