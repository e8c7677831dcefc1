/** Makes a sample of a type for each place in it that can hold a free text. */
import { join } from 'node:path'
import ts from 'typescript'
import { ROOT, writeFiles } from './process.ts'

const { Any, Unknown, String: Text, NumberLike, BooleanLike, Null, Undefined, Never } = ts.TypeFlags

/** `source` declares type aliases. Gives, for each by its name, rows of a path and a value that has `text` there. */
export function sampleTypes(source, text) {
  const file = join(writeFiles({ 'types.mts': source }), 'types.mts')
  const options = { module: ts.ModuleKind.NodeNext, strict: true, types: [], rootDir: ROOT }
  const program = ts.createProgram([file], options)
  const checker = program.getTypeChecker()
  const membersOf = (type) =>
    (type.isUnion() ? type.types : [type]).filter(
      ({ flags }) => !(flags & (Null | Undefined | Never)),
    )
  const isText = (type) =>
    type.flags & (Text | Any | Unknown) || (type.isIntersection() && type.types.some(isText))
  const isScalar = (type) => type.isLiteral() || type.flags & (NumberLike | BooleanLike)
  const typeOf = (field) => checker.getTypeOfSymbol(field)

  /** The smallest value of a type. An object also gets its `type`, which may be optional. */
  function smallest(whole) {
    const [type] = membersOf(whole)
    if (!type) return null
    if (isScalar(type)) return type.value ?? (type.flags & NumberLike ? 0 : false)
    if (isText(type)) return 'a'
    if (checker.isArrayType(type)) return []
    const needed = type
      .getProperties()
      .filter(({ flags, name }) => !(flags & ts.SymbolFlags.Optional) || name === 'type')
    const isNullable = (field) => typeOf(field).types?.some(({ flags }) => flags & Null)
    return Object.fromEntries(
      needed.map((field) => [field.name, isNullable(field) ? null : smallest(typeOf(field))]),
    )
  }

  function* walk(whole, path, above) {
    for (const type of membersOf(whole)) {
      if (isScalar(type) || above.includes(type) || type.getCallSignatures().length > 0) continue
      if (isText(type)) yield [path, text]
      else if (checker.isArrayType(type)) {
        for (const [at, value] of walk(checker.getTypeArguments(type)[0], path, above))
          yield [at, [value]]
      } else {
        const base = smallest(type)
        const kind = [base.type, base.role].find((name) => typeof name === 'string' && name !== 'a')
        const named = kind ? `${path}(${kind})` : path
        const fields = type.getProperties().map((field) => [field.name, typeOf(field)])
        const others = type.getStringIndexType()
        for (const [name, field] of others ? [...fields, ['any', others]] : fields)
          for (const [at, value] of walk(field, `${named}.${name}`, [...above, type]))
            yield [at, { ...base, [name]: value }]
      }
    }
  }

  const aliases = program.getSourceFile(file).statements.filter(ts.isTypeAliasDeclaration)
  return Object.fromEntries(
    aliases.map(({ name }) => [name.text, [...walk(checker.getTypeAtLocation(name), '', [])]]),
  )
}
