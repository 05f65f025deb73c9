export default { output: "export", basePath: "/sub/path" };
