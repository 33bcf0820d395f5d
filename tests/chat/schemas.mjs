// Seeded draws under a schema, judged by a validator that dunlin/chat does not use.
import assert from 'node:assert/strict';
import Ajv from 'ajv';

export const BIRD = {
  type: 'object',
  properties: {
    name: { type: 'string', maxLength: 10 },
    wades: { type: 'boolean' },
    length: { type: 'integer', minimum: 5, maximum: 150 },
    food: { type: 'array', items: { enum: ['worms', 'snails', 'fish'] }, minItems: 1, maxItems: 2 },
  },
  required: ['name', 'wades', 'length', 'food'],
  additionalProperties: false,
};

export function assertBirds(replies) {
  const validate = new Ajv().compile(BIRD);
  for (const reply of replies) assert.ok(validate(JSON.parse(reply)), reply);
  assert.ok(new Set(replies).size > replies.length / 2, 'the draws differ');
}
