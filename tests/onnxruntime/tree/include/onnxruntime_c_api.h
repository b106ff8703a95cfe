#define ORT_API_VERSION 24
int OrtGetApiBase(void);
