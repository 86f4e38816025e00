export interface ExecuteResult {
  /** 0 for success. */
  code: number;
  result?: Record<string, unknown>;
  /** Files that the caller may open, with `skillManager.openUri`. */
  uris?: string[];
  /** `wantConstant.Flags`: the access mode of `uris`. */
  flags?: number;
}

/** The skill calls that this process has not completed, by request code. */
export const openRequests = new Map<string, (result: ExecuteResult) => Promise<void>>();
