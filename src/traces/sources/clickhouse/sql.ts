/** Queries whose values travel as parameters. */

/** ClickHouse takes 128 KiB in one parameter, so a long list is sent as several. */
const ITEMS_PER_PARAMETER = 250

export class Sql {
  constructor(readonly write: (parameters: Record<string, unknown>) => string) {}
}

/** Only SQL can be put into SQL. A value needs `bind` or `bindList`. */
export function sql(texts: TemplateStringsArray, ...parts: (Sql | readonly Sql[])[]): Sql {
  return new Sql((parameters) => {
    const written = parts.map((part) =>
      [part]
        .flat()
        .map((each) => each.write(parameters))
        .join(' '),
    )
    return String.raw({ raw: texts }, ...written)
  })
}

export function bind(value: unknown, type: string): Sql {
  return new Sql((parameters) => {
    const name = `p${Object.keys(parameters).length}`
    parameters[name] = value
    return `{${name}:${type}}`
  })
}

export function bindList(values: readonly unknown[], type: string): Sql {
  const more: Sql[] = []
  for (let at = 0; at < values.length; at += ITEMS_PER_PARAMETER)
    more.push(sql`, ${bind(values.slice(at, at + ITEMS_PER_PARAMETER), `Array(${type})`)}`)
  return sql`arrayConcat(${bind([], `Array(${type})`)} ${more})`
}
