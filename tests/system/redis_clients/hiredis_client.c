// Prints what hiredis makes of the replies of the node at a port.

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>

static void Print(const redisReply* reply) {
  if (reply->type == REDIS_REPLY_ARRAY) {
    for (size_t i = 0; i < reply->elements; ++i) Print(reply->element[i]);
  } else if (reply->type == REDIS_REPLY_INTEGER) {
    printf("%lld ", reply->integer);
  } else {
    printf("%s ", reply->type == REDIS_REPLY_NIL ? "nil" : reply->str);
  }
}

static void PrintNext(redisContext* context) {
  void* reply = NULL;
  if (redisGetReply(context, &reply) != REDIS_OK) {
    fprintf(stderr, "%s\n", context->errstr);
    exit(1);
  }
  Print(reply);
  puts("");
  freeReplyObject(reply);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  redisContext* listener = redisConnect("127.0.0.1", atoi(argv[1]));
  redisContext* client = redisConnect("127.0.0.1", atoi(argv[1]));
  redisAppendCommand(listener, "SUBSCRIBE news");
  PrintNext(listener);

  redisAppendCommand(client, "SET bytes %b", "a\0\r\n", (size_t)4);
  const char* pipeline[] = {"STRLEN bytes", "INCR bytes",      "MULTI", "ZADD z 1.5 a",
                            "ZPOPMIN z",    "PUBLISH news hi", "EXEC",  "GET none"};
  const size_t count = sizeof pipeline / sizeof *pipeline;
  for (size_t i = 0; i < count; ++i) redisAppendCommand(client, pipeline[i]);
  for (size_t i = 0; i <= count; ++i) PrintNext(client);
  PrintNext(listener);
  redisFree(client);
  redisFree(listener);
}
