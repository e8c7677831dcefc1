/** Timeouts for work that is often done before the event loop turns. Such work needs no timer, which costs more than it does. */

interface Deadline {
  readonly ms: number
  readonly keepsAlive: boolean
  readonly expire: () => void
  timer?: NodeJS.Timeout
}

const unarmed = new Set<Deadline>()
let isScheduled = false

function armAll(): void {
  isScheduled = false
  for (const deadline of unarmed) {
    deadline.timer = setTimeout(deadline.expire, deadline.ms)
    if (!deadline.keepsAlive) deadline.timer.unref()
  }
  unarmed.clear()
}

/** Calls `expire` after `ms`, which may be `Infinity`. Returns the way to call that off. */
export function setDeadline(ms: number, keepsAlive: boolean, expire: () => void): () => void {
  const deadline: Deadline = { ms, keepsAlive, expire }
  if (Number.isFinite(ms)) unarmed.add(deadline)
  if (!isScheduled) process.nextTick(armAll)
  isScheduled = true
  return () => void (unarmed.delete(deadline) || clearTimeout(deadline.timer))
}
