/**
 * Runs output rails on a text that came in several blocks. Some clients join the blocks and others show them apart, so
 * if a word lies across two blocks, the rails check both readings.
 */
import { type Edit, findEdits, OffsetMap } from '../../content/edits.js'
import { spreadRewrite } from '../../content/spread.js'
import { splitAtService } from '../rail-groups.js'
import {
  checkText,
  dropOpenEnd,
  listEdits,
  type ReplyState,
  type TextJob,
  watchText,
} from './check-text.js'
import type { Block } from './state.js'

interface CheckedBlocks {
  readonly texts: string[]
  /** The last reading, as the rails left it. */
  readonly text: string
  readonly block: Block | undefined
  /** Set if the only changes were masks. */
  readonly edits?: Edit[] | undefined
}

/** The local rails finish both readings before a rail that may call a service gets either. */
export async function checkBlocks(
  state: ReplyState,
  blocks: readonly string[],
  job: TextJob,
): Promise<CheckedBlocks> {
  if (!hasSeamInWord(blocks)) return checkBothWays(state, blocks, job)
  const [local, rest] = splitAtService(job.rails ?? state.engine.rails.output.all)
  const first = await checkBothWays(state, blocks, { ...job, rails: local })
  const { texts, text, block } = first
  if (block) {
    const shown = job.window?.unsure ? dropOpenEnd(state, text) : text
    watchText(state, rest, job.part, shown, shown, block)
  }
  if (block || rest.length === 0) return first
  const moved = moveWindow({ ...job, rails: rest }, blocks.join(''), texts.join(''))
  return { ...(await checkBothWays(state, texts, moved)), edits: undefined }
}

async function checkBothWays(state: ReplyState, blocks: readonly string[], job: TextJob) {
  const joined = await checkReading(state, blocks, '', job)
  const { texts, block } = joined
  if (block || !hasSeamInWord(texts)) return joined
  const moved = moveWindow(job, blocks.join(''), texts.join('\n'))
  return { ...(await checkReading(state, texts, '\n', moved)), edits: undefined }
}

async function checkReading(
  state: ReplyState,
  blocks: readonly string[],
  separator: '' | '\n',
  job: TextJob,
): Promise<CheckedBlocks> {
  const written = blocks.join(separator)
  const { text, masks, block } = await checkText(state, written, job)
  const edits = job.rails || blocks.length > 1 ? listEdits(written, masks) : undefined
  return { texts: spreadRewrite(blocks, text, separator, edits), text, block, edits }
}

/** `job` for `after`, if its window was measured on `before`. */
function moveWindow(job: TextJob, before: string, after: string): TextJob {
  const { window } = job
  if (!window) return job
  const offsets = new OffsetMap(findEdits(before, after))
  const settled = offsets.moveOffset(window.settled)
  const unsure = window.unsure && after.length - offsets.moveOffset(before.length - window.unsure)
  return { ...job, window: { ...window, settled, unsure } }
}

function hasSeamInWord(blocks: readonly string[]): boolean {
  if (blocks.length < 2) return false
  const edges = blocks.filter(Boolean).map((text) => [text.slice(0, 1), text.slice(-1)])
  return edges.some(([first], at) => /^[\p{L}\p{N}]{2}$/u.test(`${edges[at - 1]?.[1]}${first}`))
}
