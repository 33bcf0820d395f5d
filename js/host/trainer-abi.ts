// The trainer's part of the C API: include/dunlin.h, and src/wasm/training.c.
import type { Pointer, Status } from '../wasm/abi.js';

/** `dn_training_task`. */
export const TASK = { predict: 0, differentiate: 1, update: 3, evaluate: 4 } as const;

/** The offsets in a `dn_initializer_report`. */
export const INITIALIZER = { port: 0, path: 4, reason: 8, trains: 12 } as const;

export interface TrainingExports {
  /** `settings` is as `withSettings` gives it. */
  dn_wasm_trainer_create(model: Pointer, settings: Pointer, trainer: Pointer, error: Pointer): Status;
  dn_trainer_release(trainer: Pointer): void;
  dn_trainer_weight(trainer: Pointer, index: number): Pointer;
  dn_trainer_initializer(trainer: Pointer, index: number): Pointer;
  dn_trainer_warning(trainer: Pointer): Pointer;
  dn_trainer_learning_rate(trainer: Pointer): number;
  dn_trainer_set_learning_rate(trainer: Pointer, rate: number, error: Pointer): Status;
  dn_trainer_export(trainer: Pointer, file: Pointer, error: Pointer): Status;
  dn_trainer_save(trainer: Pointer, file: Pointer, error: Pointer): Status;
  dn_trainer_save_adapter(trainer: Pointer, file: Pointer, error: Pointer): Status;
  dn_trainer_restore(trainer: Pointer, bytes: Pointer, size: number, error: Pointer): Status;

  dn_wasm_trainer_session(trainer: Pointer): Pointer;
  dn_wasm_trainer_begin(trainer: Pointer, task: number, batch: Pointer, slots: Pointer, error: Pointer): Status;
  dn_wasm_trainer_fetch(trainer: Pointer, state: boolean, error: Pointer): Status;
  dn_wasm_trainer_gradient(trainer: Pointer, weight: number): Pointer;
  dn_wasm_trainer_loss(trainer: Pointer): number;
  dn_wasm_trainer_adopt(trainer: Pointer, fields: Pointer): void;
  dn_wasm_trainer_end(trainer: Pointer): void;
}
