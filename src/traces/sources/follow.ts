import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'

const POLL_MS = 200

/** What is appended to a file from `offset` on, for ever. A file that is rotated or emptied is read from its start. */
export async function* followFile(
  path: string,
  offset: number,
  onIdle: () => void,
): AsyncGenerator<Buffer> {
  let inode: number | undefined
  for (;;) {
    const { size = 0, ino } = (await stat(path).catch(() => undefined)) ?? {}
    if (size < offset || ino !== (inode ?? ino)) offset = 0
    inode = ino
    if (size > offset) yield* createReadStream(path, { start: offset, end: size - 1 })
    offset = size
    onIdle()
    await sleep(POLL_MS)
  }
}
