/** scripts/dashboard.mjs writes this module, from the browser folder. */
export declare const script: string;
export declare const style: string;
