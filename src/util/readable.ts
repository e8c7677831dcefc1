/** A `ReadableStream` that takes an item from `items` only when its reader asks for one. */
export function toReadable<T>(items: AsyncIterator<T>): ReadableStream<T> {
  return new ReadableStream<T>(
    {
      async pull(controller) {
        const { done, value } = await items.next()
        if (done) controller.close()
        else controller.enqueue(value)
      },
      cancel: async (reason) => void (await items.return?.(reason)),
    },
    { highWaterMark: 0 },
  )
}
