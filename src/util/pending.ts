/** Work that runs in the background, for those who want to wait for it. */
export class Pending {
  readonly #running = new Set<Promise<void>>()

  get size(): number {
    return this.#running.size
  }

  /** `work` must not reject. */
  add(work: Promise<void>): void {
    this.#running.add(work)
    void work.then(() => this.#running.delete(work))
  }

  /** Waits for the work that is running now. That work keeps no process alive, so this does. */
  async settled(): Promise<void> {
    if (this.size === 0) return
    const keepAlive = setInterval(() => {}, 60_000)
    await Promise.all(this.#running)
    clearInterval(keepAlive)
  }
}
