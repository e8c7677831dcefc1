/** Runs `work` on the items, at most `limit` at a time. After a failure, no more are started. */
export async function forEachAtOnce<T>(
  items: readonly T[],
  limit: number,
  work: (item: T, index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0
  async function takeTurns() {
    while (next < items.length) {
      await work(items[next] as T, next++).catch((error) => {
        next = items.length
        throw error
      })
    }
  }
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, takeTurns))
}
